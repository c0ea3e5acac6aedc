{{- /* The alerts of files/alerts.yaml that are wanted, as JSON under "rules". */}}
{{- define "telltale.alerts" -}}
{{- $all := (first (.Files.Get "files/alerts.yaml" | fromYaml).groups).rules -}}
{{- $disabled := .Values.monitoring.disabledAlerts | default list -}}
{{- $unknown := $disabled -}}
{{- $rules := list -}}
{{- range $rule := $all -}}
  {{- if $rule.alert -}}
    {{- $unknown = without $unknown $rule.alert -}}
    {{- range $all -}}
      {{- if .record }}{{ $_ := set $rule "expr" (replace .record (printf "(%s)" (trim .expr)) $rule.expr) }}{{ end -}}
    {{- end -}}
    {{- range $name, $text := $rule.annotations -}}
      {{- $_ := set $rule.annotations $name (replace "docs/runbooks.md" $.Values.monitoring.runbookUrl $text) -}}
    {{- end -}}
    {{- if ($rule.labels).namespace }}{{ $_ := set $rule.labels "namespace" $.Release.Namespace }}{{ end -}}
    {{- if not (has $rule.alert $disabled) }}{{ $rules = append $rules $rule }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- with $unknown }}{{ fail (printf "monitoring.disabledAlerts: there is no alert %s" (first .)) }}{{ end -}}
{{ dict "rules" $rules | toJson }}
{{- end }}

{{- /* This and the next are empty if the object is not to be installed. */}}
{{- define "telltale.hasPodMonitors" -}}
{{- $enabled := toString .Values.monitoring.podMonitor.enabled -}}
{{- $isServed := .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PodMonitor" -}}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") $isServed) }}true{{ end -}}
{{- end }}

{{- define "telltale.hasPrometheusRule" -}}
{{- $enabled := toString .Values.monitoring.prometheusRule.enabled -}}
{{- $isServed := .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule" -}}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") $isServed (not .Values.monitoring.grafana.alerts.enabled)) }}true{{ end -}}
{{- end }}

{{- /*
The Prometheus object that is likeliest to page for this release, as JSON. It is empty where Helm may not ask the
cluster, as under `helm template`, and where monitoring.labels is set.
*/}}
{{- define "telltale.prometheus" -}}
{{- $best := dict -}}
{{- $bestScore := -1 -}}
{{- if and (not .Values.monitoring.labels) (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/Prometheus") -}}
  {{- range (lookup "monitoring.coreos.com/v1" "Prometheus" "" "").items -}}
    {{- $spec := .spec | default dict -}}
    {{- /* With no selector it takes no object, and with no namespace selector only those beside it. */ -}}
    {{- $mayLookHere := or (hasKey $spec "ruleNamespaceSelector") (eq .metadata.namespace $.Release.Namespace) -}}
    {{- $selects := and (hasKey $spec "ruleSelector") (hasKey $spec "podMonitorSelector") $mayLookHere -}}
    {{- $pages := or ($spec.alerting).alertmanagers $spec.additionalAlertManagerConfigs -}}
    {{- $score := add (ternary 4 0 $selects) (ternary 0 2 (empty $pages)) (ternary 1 0 (empty $spec.ruleNamespaceSelector)) -}}
    {{- if gt $score $bestScore }}{{ $best = . }}{{ $bestScore = $score }}{{ end -}}
  {{- end -}}
{{- end -}}
{{ toJson $best }}
{{- end }}

{{- /* Metadata with the labels that Prometheus wants. Takes the context, a component and that Prometheus's selector. */}}
{{- define "telltale.selectedMetadata" -}}
{{- $ := first . -}}
{{- $selector := last . | default dict -}}
{{- $metadata := include "telltale.namespacedMetadata" (list $ (index . 1) $.Values.monitoring.labels) | fromYaml -}}
{{- range $selector.matchExpressions -}}
  {{- if eq .operator "In" }}{{ $_ := set $metadata.labels .key (first .values) }}{{ end -}}
  {{- if and (eq .operator "Exists") (not (hasKey $metadata.labels .key)) }}{{ $_ := set $metadata.labels .key "true" }}{{ end -}}
{{- end -}}
{{- range $key, $value := $selector.matchLabels }}{{ $_ := set $metadata.labels $key $value }}{{ end -}}
{{ toYaml $metadata }}
{{- end }}
