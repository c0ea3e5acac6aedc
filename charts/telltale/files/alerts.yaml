# A Prometheus rule file.
groups:
- name: telltale
  rules:
  # The operator's gauge pages when a pod dies before a scrape. The sidecars' counter pages when the operator is down.
  - alert: TelltaleViolation
    expr: |
      sum by (bundle_namespace, bundle, checker, severity) (telltale_findings_open{mode="alerting"}) > 0
      or
      sum by (bundle_namespace, bundle, checker, severity) (
        increase(telltale_violations_total{mode="alerting"}[5m])
        - increase(telltale_violations_withdrawn_total{mode="alerting"}[5m])
      ) > 0
    # News of a loss, such as a crash of the application, can come a few seconds after the violation that it explains.
    for: 15s
    annotations:
      summary: Checker {{ $labels.checker }} of {{ $labels.bundle_namespace }}/{{ $labels.bundle }} is violated
      description: >-
        For the evidence, run: kubectl get findings --all-namespaces --output wide
        --selector telltale.dev/bundle={{ $labels.bundle }},telltale.dev/checker={{ $labels.checker }}
