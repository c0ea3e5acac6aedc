apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "telltale.namespacedMetadata" (list . "operator") | nindent 2 }}
spec:
  replicas: {{ .Values.operator.replicas }}
  # So that every node routes to a new pod before an old one goes.
  minReadySeconds: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "telltale.selector" (list . "operator") | nindent 6 }}
  template:
    {{- include "telltale.pod" (list . "operator" .Values.operator) | nindent 4 }}
      containers:
      - name: operator
        {{- include "telltale.container" . | nindent 8 }}
        command: [/bin/telltale-operator]
        args:
        - --namespace={{ .Release.Namespace }}
        - --name={{ include "telltale.name" . }}
        {{- if .Values.certManager.enabled }}
        - --webhook-secret={{ include "telltale.name" . }}-webhook
        {{- end }}
        - --sidecar-image={{ include "telltale.sidecarImage" . }}
        - --sidecar-pull-policy={{ .Values.sidecar.image.pullPolicy | default .Values.image.pullPolicy }}
        {{- range .Values.sidecar.imagePullSecrets }}
        - --sidecar-pull-secret={{ .name }}
        {{- end }}
        {{- range .Values.imagePullSecrets }}
        - --operator-pull-secret={{ .name }}
        {{- end }}
        {{- $architectures := .Values.sidecar.architectures }}
        {{- /* A release knows those of its own image. A copy in a mirror may have fewer. */}}
        {{- if and (not $architectures) (eq (include "telltale.sidecarImage" .) (index .Chart.Annotations "telltale.dev/image")) }}
        {{- $architectures = index .Chart.Annotations "telltale.dev/architectures" | splitList "," }}
        {{- end }}
        {{- range $architectures }}
        - --sidecar-architecture={{ . }}
        {{- end }}
        {{- if include "telltale.evicts" . }}
        - --evict-stuck-pods
        {{- end }}
        {{- with .Values.sidecar.resources }}
        - --sidecar-cpu-request={{ .requests.cpu }}
        - --sidecar-cpu-limit={{ .limits.cpu }}
        - --sidecar-memory-request={{ .requests.memory }}
        - --sidecar-memory-limit={{ .limits.memory }}
        {{- end }}
        {{- with .Values.sidecar.otlp.endpoint }}
        - {{ printf "--sidecar-otlp-endpoint=%s" . | quote }}
        {{- end }}
        {{- range .Values.operator.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - {name: RUST_LOG, value: {{ .Values.logLevel }}}
        # glibc gives each thread a heap of its own, and each heap stays as large as it ever was.
        - {name: MALLOC_ARENA_MAX, value: "1"}
        {{- range .Values.operator.extraEnv }}
        - {{ toJson . }}
        {{- end }}
        ports:
        - {name: https, containerPort: 9443}
        {{- if .Values.certManager.enabled }}
        - {name: webhook, containerPort: 9445}
        {{- end }}
        # Sidecars give their metrics port the same name, so one scrape job finds both.
        - {name: telltale, containerPort: 8080}
        readinessProbe:
          httpGet: {path: /readyz, port: telltale}
          periodSeconds: 2
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /healthz, port: telltale}
          timeoutSeconds: 5
        resources: {{ toJson .Values.operator.resources }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "telltale.namespacedMetadata" (list . "operator") | nindent 2 }}
spec:
  selector:
    {{- include "telltale.selector" (list . "operator") | nindent 4 }}
  ports:
  - {name: https, port: 443, targetPort: https}
  {{- if .Values.certManager.enabled }}
  - {name: webhook, port: 9445, targetPort: webhook}
  {{- end }}
