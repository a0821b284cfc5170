# Prometheus rules for `goldiff --watch --out FOLDER/goldiff.prom`, as node_exporter's textfile collector serves it.
# The waits are starting points: change them to suit your team.
groups:
- name: goldiff
  rules:
  - alert: GoldiffCause
    expr: goldiff_cause{severity="error", kind!="shared"} > 0
    for: 1m
    labels: {severity: page}
    annotations:
      summary: '{{ or $labels.node "A job" }} in {{ $labels.cluster }}: {{ $labels.subject }} ({{ $labels.kind }})'
      description: '`goldiff -o brief` has the cause, and what to do.'
  - alert: GoldiffDrift
    expr: goldiff_cause{severity="warning"} > 0 or goldiff_cause{kind="shared"} > 0
    for: 30m
    labels: {severity: ticket}
    annotations:
      summary: '{{ or $labels.node $labels.cluster }}: {{ $labels.subject }} ({{ $labels.kind }})'
  # A node that goes silent ends its other alerts, without having been mended.
  - alert: GoldiffNodeIncomplete
    expr: goldiff_node_incomplete == 1
    for: 15m
    labels: {severity: ticket}
    annotations:
      summary: '{{ $labels.node }} in {{ $labels.cluster }} cannot be read in full'
  - alert: GoldiffCannotList
    expr: goldiff_gaps > 0
    for: 15m
    labels: {severity: page}
    annotations:
      summary: 'goldiff may be missing nodes of {{ $labels.cluster }}'
  # The file outlives the goldiff that wrote it, and would show its last report for ever. A day's
  # look back also finds a cluster whose series has ended with its machine.
  - alert: GoldiffStopped
    expr: time() - max by (cluster) (max_over_time(goldiff_last_run_timestamp_seconds[1d])) > 15 * 60
    labels: {severity: page}
    annotations:
      summary: 'goldiff has not reported on {{ $labels.cluster }} for 15 minutes'
  - alert: GoldiffAbsent
    expr: absent(goldiff_last_run_timestamp_seconds)
    for: 15m
    labels: {severity: page}
    annotations:
      summary: No goldiff reports to Prometheus
