# promtool's tests of assets/alerts.yaml. A sample is a minute.
rule_files: [../../../assets/alerts.yaml]
tests:
- name: a healthy fleet is silent, also when a node misses a few reads
  interval: 1m
  input_series:
  - {series: 'goldiff_last_run_timestamp_seconds{cluster="lab"}', values: 0+60x60}
  - {series: 'goldiff_gaps{cluster="lab"}', values: 0x30 1x5 0x25}
  - {series: 'goldiff_node_incomplete{cluster="lab", node="a"}', values: 0x30 1x5 0x25}
  promql_expr_test:
  - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}
- name: an error pages, and a warning or what all share becomes a ticket
  interval: 1m
  input_series:
  - {series: 'goldiff_cause{cluster="lab", kind="sick", severity="error", subject="gpu-xid", node="a"}', values: 1x60}
  - {series: 'goldiff_cause{cluster="lab", kind="stuck", severity="error", subject="job-failed"}', values: 1x60}
  - {series: 'goldiff_cause{cluster="lab", kind="differs", severity="warning", subject="os.build", node="b"}', values: 1x60}
  - {series: 'goldiff_cause{cluster="lab", kind="shared", severity="error", subject="env"}', values: 1x60}
  alert_rule_test:
  - alertname: GoldiffCause
    eval_time: 2m
    exp_alerts:
    - exp_labels: {cluster: lab, kind: sick, severity: page, subject: gpu-xid, node: a}
      exp_annotations: {summary: 'a in lab: gpu-xid (sick)', description: '`goldiff -o brief` has the cause, and what to do.'}
    - exp_labels: {cluster: lab, kind: stuck, severity: page, subject: job-failed}
      exp_annotations: {summary: 'A job in lab: job-failed (stuck)', description: '`goldiff -o brief` has the cause, and what to do.'}
  - {alertname: GoldiffDrift, eval_time: 29m}
  - alertname: GoldiffDrift
    eval_time: 31m
    exp_alerts:
    - exp_labels: {cluster: lab, kind: differs, severity: ticket, subject: os.build, node: b}
      exp_annotations: {summary: 'b: os.build (differs)'}
    - exp_labels: {cluster: lab, kind: shared, severity: ticket, subject: env}
      exp_annotations: {summary: 'lab: env (shared)'}
- name: a goldiff that has stopped, or cannot see, does not pass for a healthy fleet
  interval: 1m
  input_series:
  - {series: 'goldiff_last_run_timestamp_seconds{cluster="lab"}', values: 0+60x10 600x50}
  - {series: 'goldiff_gaps{cluster="lab"}', values: 1x60}
  - {series: 'goldiff_node_incomplete{cluster="lab", node="a"}', values: 1x60}
  alert_rule_test:
  - {alertname: GoldiffStopped, eval_time: 24m}
  - alertname: GoldiffStopped
    eval_time: 26m
    exp_alerts:
    - exp_labels: {cluster: lab, severity: page}
      exp_annotations: {summary: goldiff has not reported on lab for 15 minutes}
  - alertname: GoldiffCannotList
    eval_time: 16m
    exp_alerts:
    - exp_labels: {cluster: lab, severity: page}
      exp_annotations: {summary: goldiff may be missing nodes of lab}
  - alertname: GoldiffNodeIncomplete
    eval_time: 16m
    exp_alerts:
    - exp_labels: {cluster: lab, node: a, severity: ticket}
      exp_annotations: {summary: a in lab cannot be read in full}
- name: so does one whose file is gone
  interval: 1m
  alert_rule_test:
  - alertname: GoldiffAbsent
    eval_time: 16m
    exp_alerts:
    - exp_labels: {severity: page}
      exp_annotations: {summary: No goldiff reports to Prometheus}
- name: and one whose machine has died, beside another that reports
  interval: 1m
  input_series:
  - {series: 'goldiff_last_run_timestamp_seconds{cluster="lab"}', values: 0+60x10 stale}
  - {series: 'goldiff_last_run_timestamp_seconds{cluster="other"}', values: 0+60x60}
  alert_rule_test:
  - alertname: GoldiffStopped
    eval_time: 40m
    exp_alerts:
    - exp_labels: {cluster: lab, severity: page}
      exp_annotations: {summary: goldiff has not reported on lab for 15 minutes}
