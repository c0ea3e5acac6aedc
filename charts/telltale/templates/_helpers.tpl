{{- /* 40 characters leave room for "-aggregator" in a StatefulSet's name, which may have 52. */}}
{{- define "telltale.name" -}}
{{- $own := ternary .Release.Name (printf "%s-telltale" .Release.Name) (contains "telltale" .Release.Name) -}}
{{- $name := .Values.fullnameOverride | default $own | replace "." "-" | trunc 40 | trimSuffix "-" -}}
{{- if regexMatch "^[0-9]" $name }}{{ fail "a Service's name cannot begin with a digit; set fullnameOverride" }}{{ end -}}
{{ $name }}
{{- end }}

{{- /* Takes the context and a map like `image`. */}}
{{- define "telltale.reference" -}}
{{- $image := index . 1 -}}
{{ $image.repository }}:{{ $image.tag | default (first .).Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "telltale.image" -}}
{{ include "telltale.reference" (list . .Values.image) }}
{{- end }}

{{- /* A tag of its own must not be overruled by the digest of `image`. */}}
{{- define "telltale.sidecarImage" -}}
{{- $own := .Values.sidecar.image -}}
{{- $base := ternary (omit .Values.image "digest") .Values.image (not (empty $own.tag)) -}}
{{ include "telltale.reference" (list . (merge (deepCopy $own) $base)) }}
{{- end }}

{{- /* Empty for no. An upgrade that reuses an older release's values lacks the key. */}}
{{- define "telltale.evicts" -}}
{{ if ne (toString .Values.sidecar.evictStuckPods) "false" }}true{{ end }}
{{- end }}

{{- /* This and the next two take the context and a component. */}}
{{- define "telltale.selector" -}}
app.kubernetes.io/name: telltale
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- /* A third item is a map of further labels. */}}
{{- define "telltale.labels" -}}
{{- $ := first . -}}
{{- $own := dict "app.kubernetes.io/version" $.Chart.AppVersion "app.kubernetes.io/managed-by" $.Release.Service -}}
{{- $further := ternary (last .) dict (gt (len .) 2) | default dict -}}
{{ merge (include "telltale.selector" . | fromYaml) $own $further ($.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{- define "telltale.metadata" -}}
{{- $component := index . 1 -}}
name: {{ include "telltale.name" (first .) }}{{ if ne $component "operator" }}-{{ $component }}{{ end }}
labels:
  {{- include "telltale.labels" . | nindent 2 }}
{{- end }}

{{- define "telltale.namespacedMetadata" -}}
{{ include "telltale.metadata" . }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- /* A pod template up to its containers. Takes the context, a component and its values. */}}
{{- define "telltale.pod" -}}
{{- $ := first . -}}
{{- $component := list $ (index . 1) -}}
{{- $values := last . -}}
metadata:
  labels:
    {{- include "telltale.labels" (append $component $values.podLabels) | nindent 4 }}
  annotations:
    {{- merge (dict "telltale.dev/inject" "disabled" "telltale.dev/image" (include "telltale.image" $)) ($values.podAnnotations | default dict) | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ (include "telltale.metadata" $component | fromYaml).name }}
  enableServiceLinks: false
  {{- with $.Values.imagePullSecrets }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "topologySpreadConstraints" }}
  {{- with get $values $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- if not $values.topologySpreadConstraints }}
  topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "telltale.selector" $component | nindent 8 }}
  {{- end }}
{{- end }}

{{- define "telltale.container" -}}
image: {{ include "telltale.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- /* The bytes in a quantity such as 512Mi, 0.5G or 1e9. */}}
{{- define "telltale.bytes" -}}
{{- $units := dict "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[kKMGT]i?$" (toString .) -}}
{{ mulf (toString . | trimSuffix $unit | float64) (get $units $unit | default 1) | int64 }}
{{- end }}

{{- /* Empty if the budget fits. It only warns, since a shard that never fills its budget runs well all the same. */}}
{{- define "telltale.budgetWarning" -}}
{{- $budget := .Values.aggregator.memoryBudget -}}
{{- $limit := ((.Values.aggregator.resources).limits).memory | default 0 -}}
{{- $room := include "telltale.bytes" $limit | int64 -}}
{{- if and .Values.aggregator.shards $room (gt (include "telltale.bytes" $budget | mul 2) $room) -}}
WARNING: aggregator.memoryBudget ({{ $budget }}) is over half of aggregator.resources.limits.memory ({{ $limit }}). A shard that
fills it may be killed, which is a gap for every Workload checker. Lower the budget, or raise the limit.
{{- end -}}
{{- end }}
