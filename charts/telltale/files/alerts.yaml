# A Prometheus rule file, and the source of the PrometheusRule and of the Grafana rules. For Grafana, a query that fires
# must give a value over zero.
groups:
- name: telltale
  rules:
  # A violation is final, so this has no `for`. The operator's gauge pages when a pod dies before a scrape. The sidecars'
  # series page when the operator is down.
  - alert: TelltaleViolation
    expr: |
      sum by (bundle_namespace, bundle, checker, severity) (telltale_findings_open{mode="alerting"}) > 0
      or
      count by (bundle_namespace, bundle, checker, severity) (
        # One scrape shows this, also of a counter that was never seen at zero.
        (max_over_time(telltale_last_violation_timestamp_seconds{mode="alerting"}[5m]) > 0) > time() - 300
        or
        # This needs no clocks to agree. It also covers sidecars of version 0.1.0, which may withdraw a violation.
        increase(telltale_violations_total{mode="alerting"}[5m])
        - increase(telltale_violations_withdrawn_total{mode="alerting"}[5m]) > 0
        # increase() extrapolates less for a counter near zero, so equal rises may not cancel.
        unless (
          delta(telltale_violations_total{mode="alerting"}[5m])
          == delta(telltale_violations_withdrawn_total{mode="alerting"}[5m])
          and resets(telltale_violations_total{mode="alerting"}[5m]) == 0
        )
      )
      unless on (bundle_namespace, bundle, checker)
      min by (bundle_namespace, bundle, checker) (telltale_checker_quarantined) == 1
    annotations:
      summary: Checker {{ $labels.checker }} of {{ $labels.bundle_namespace }}/{{ $labels.bundle }} is violated
      description: >-
        For the evidence, run: kubectl get findings --all-namespaces --output wide
        --selector telltale.dev/bundle={{ $labels.bundle }},telltale.dev/checker={{ $labels.checker }}
      runbook_url: docs/runbooks.md#telltaleviolation
  - alert: TelltaleCheckerBlind
    expr: max by (bundle_namespace, bundle, checker) (telltale_checker_blind{mode="alerting"}) == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Checker {{ $labels.checker }} of {{ $labels.bundle_namespace }}/{{ $labels.bundle }} cannot see, and would not page
      description: "For the cause, run: kubectl telltale doctor --namespace {{ $labels.bundle_namespace }} {{ $labels.bundle }}"
      runbook_url: docs/runbooks.md#telltalecheckerblind
  - alert: TelltaleCheckerQuarantined
    expr: max by (bundle_namespace, bundle, checker) (telltale_checker_quarantined) == 1
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: Checker {{ $labels.checker }} of {{ $labels.bundle_namespace }}/{{ $labels.bundle }} is quarantined, and would not page
      description: "For the cause, run: kubectl telltale status --namespace {{ $labels.bundle_namespace }} {{ $labels.bundle }}"
      runbook_url: docs/runbooks.md#telltalecheckerquarantined
  - alert: TelltaleFindingsAwaitReview
    expr: max by (bundle_namespace, bundle, workload_namespace) (sum without (checker) (telltale_findings_unreviewed)) > 0
    for: 1h
    labels: {severity: info}
    annotations:
      summary: Findings of {{ $labels.bundle_namespace }}/{{ $labels.bundle }} in {{ $labels.workload_namespace }} have no verdict
      description: "They count against promotion. To see them, run: kubectl telltale findings --namespace {{ $labels.workload_namespace }}"
      runbook_url: docs/runbooks.md#telltalefindingsawaitreview
  - alert: TelltaleOperatorAbsent
    expr: absent(telltale_operator_leader == 1)
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: No Telltale operator leads, or Prometheus cannot scrape it
      description: "New pods may get no sidecar, and nothing would say that a checker is blind. Run: kubectl telltale doctor"
      runbook_url: docs/runbooks.md#telltaleoperatorabsent
  - alert: TelltaleCertificateExpiring
    expr: count by (certificate) (telltale_certificate_expiry_timestamp_seconds - time() < 14 * 86400)
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Telltale's {{ $labels.certificate }} certificate expires within 14 days
      description: It should have been renewed by now. Once it expires, new pods get no sidecar.
      runbook_url: docs/runbooks.md#telltalecertificateexpiring
