{{- $grafana := .Values.monitoring.grafana }}
{{- $namespace := $grafana.namespace | default .Release.Namespace }}
{{- if $grafana.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "telltale.metadata" (list . "dashboard" $grafana.dashboard.labels) | nindent 2 }}
  namespace: {{ quote $namespace }}
  {{- with $grafana.dashboard.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
data:
  telltale.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- if $grafana.alerts.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "telltale.metadata" (list . "grafana-alerts" $grafana.alerts.labels) | nindent 2 }}
  namespace: {{ quote $namespace }}
data:
  telltale-alerts.yaml: |
    apiVersion: 1
    {{- /* Grafana keeps a rule that leaves its file, unless it is told to delete it. */}}
    {{- with .Values.monitoring.disabledAlerts }}
    deleteRules:
    {{- range . }}
    - {orgId: 1, uid: {{ kebabcase . }}}
    {{- end }}
    {{- end }}
    groups:
    - orgId: 1
      name: telltale
      folder: {{ quote $grafana.alerts.folder }}
      interval: 60s
      rules:
      {{- range (include "telltale.alerts" . | fromJson).rules }}
      - uid: {{ kebabcase .alert }}
        title: {{ .alert }}
        condition: B
        for: {{ .for | default "0s" }}
        noDataState: OK
        execErrState: Error
        labels: {{ .labels | default dict | toJson }}
        annotations: {{ toJson .annotations }}
        data:
        - refId: A
          datasourceUid: {{ quote $grafana.alerts.datasourceUid }}
          relativeTimeRange: {from: 600, to: 0}
          model: {refId: A, instant: true, range: false, expr: {{ trim .expr | quote }}}
        - refId: B
          datasourceUid: __expr__
          relativeTimeRange: {from: 600, to: 0}
          model: {refId: B, type: threshold, expression: A, conditions: [evaluator: {type: gt, params: [0]}]}
      {{- end }}
{{- end }}
