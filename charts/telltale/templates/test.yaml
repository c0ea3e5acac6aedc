{{- /*
`helm test` runs `telltale doctor`. Only the pod is a hook: `--logs` asks for a pod's log by the name of every hook, of
whatever kind. The rest is not named "-test", since a failed test of 0.1.0 leaves hooks of that name behind, which an
upgrade would refuse to take over.
*/ -}}
{{- $name := printf "%s-doctor" (include "telltale.name" .) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "telltale.namespacedMetadata" (list . "doctor") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "telltale.metadata" (list . "doctor") | nindent 2 }}
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "telltale.namespacedMetadata" (list . "doctor") | nindent 2 }}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
# It creates one as a dry run, to see that the API server reaches the webhooks.
- {apiGroups: [telltale.dev], resources: [checkerbundles], verbs: [list, create]}
- {apiGroups: [telltale.dev], resources: [checkerrollouts], verbs: [list]}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include (ternary "telltale.namespacedMetadata" "telltale.metadata" (eq $kind "Role")) (list $ "doctor") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
{{- $pod := include "telltale.pod" (list . "doctor" (pick .Values.operator "nodeSelector" "tolerations")) | fromYaml }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "telltale.namespacedMetadata" (list . "test") | nindent 2 }}
  # It stays, for `helm test --logs`.
  annotations: {helm.sh/hook: test, helm.sh/hook-delete-policy: before-hook-creation, telltale.dev/inject: disabled}
spec:
  {{- omit $pod.spec "topologySpreadConstraints" | toYaml | nindent 2 }}
  automountServiceAccountToken: true
  restartPolicy: Never
  containers:
  - name: doctor
    {{- include "telltale.container" . | nindent 4 }}
    command: [/bin/telltale, doctor]
    resources:
      requests: {cpu: 10m, memory: 32Mi}
      limits: {cpu: 500m, memory: 128Mi}
