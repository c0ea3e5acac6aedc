# Both fail open, so that an absent operator holds up no pod and no release. A pod that gets past shows in its
# bundle's status, and so does a bad bundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "telltale.metadata" . | nindent 2 }}
webhooks:
- name: inject.telltale.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 3
  clientConfig:
    service: {name: {{ include "telltale.name" . }}, namespace: {{ .Release.Namespace | quote }}, path: /inject}
  namespaceSelector:
    matchLabels: {telltale.dev/inject: enabled}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "telltale.metadata" . | nindent 2 }}
webhooks:
- name: validate.telltale.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 25
  clientConfig:
    service: {name: {{ include "telltale.name" . }}, namespace: {{ .Release.Namespace | quote }}, path: /validate}
  rules:
  - {apiGroups: [telltale.dev], apiVersions: [v1alpha1], resources: [checkerbundles], operations: [CREATE, UPDATE], scope: Namespaced}
