{{- $image := include "telltale.sidecarImage" . -}}
{{- if ne $image (include "telltale.image" .) -}}
{{- $component := list . "image-check" -}}
{{- $settings := list .Release.Revision .Chart.AppVersion .Values | toJson -}}
# The operator injects only an image that it has seen run. Its own pods show that for `image`, and this Job for another.
apiVersion: batch/v1
kind: Job
metadata:
  # A Job's template cannot be changed, so each upgrade has a Job of its own.
  name: {{ include "telltale.name" . }}-image-check-{{ sha256sum $settings | trunc 8 }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "telltale.labels" $component | nindent 4 }}
spec:
  template:
    metadata:
      labels:
        {{- include "telltale.labels" $component | nindent 8 }}
      annotations:
        telltale.dev/inject: disabled
        telltale.dev/image: {{ $image | quote }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- with concat (.Values.imagePullSecrets | default list) (.Values.sidecar.imagePullSecrets | default list) | uniq }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" }}
      {{- with get $.Values.operator $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
      - name: image-check
        image: {{ $image | quote }}
        imagePullPolicy: {{ .Values.sidecar.image.pullPolicy | default .Values.image.pullPolicy }}
        command: [/bin/telltale-sidecar, --version]
        resources: {{ toJson .Values.operator.resources }}
        securityContext: {{ (include "telltale.container" . | fromYaml).securityContext | toJson }}
{{- end }}
