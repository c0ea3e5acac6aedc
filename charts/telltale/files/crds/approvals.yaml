# Generated from crds/src by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: approvals.telltale.dev
spec:
  group: telltale.dev
  names:
    categories:
    - telltale
    kind: Approval
    plural: approvals
    shortNames:
    - cap
    singular: approval
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.bundle
      name: Bundle
      type: string
    - jsonPath: .spec.stage
      name: Stage
      type: string
    - jsonPath: .spec.skipGate
      name: Skip-Gate
      type: boolean
    - jsonPath: .spec.revisions
      name: Revisions
      priority: 1
      type: string
    - jsonPath: .spec.note
      name: Note
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Permission for named revisions to enter a stage. It counts only in that stage's
          namespace.
        properties:
          spec:
            description: >-
              Permission for named revisions to enter a stage. It counts only in that stage's
              namespace.
            properties:
              bundle:
                description: The bundle's name.
                minLength: 1
                type: string
              bundleNamespace:
                description: The bundle's namespace. The default is any whose bundles this namespace allows.
                nullable: true
                type: string
              note:
                description: The approver's reasons.
                nullable: true
                type: string
              revisions:
                description: >-
                  The revisions that may enter, such as v1-5850d11182092903. A checker's is in
                  its CheckerRollout.
                items:
                  pattern: ^v[0-9]+-[0-9a-f]+$
                  type: string
                maxItems: 1000
                minItems: 1
                type: array
              skipGate:
                description: Also waives the gates of the stages before this one.
                type: boolean
              stage:
                description: The stage's name.
                minLength: 1
                type: string
            required:
            - bundle
            - revisions
            - stage
            type: object
        required:
        - spec
        title: Approval
        type: object
    served: true
    storage: true
