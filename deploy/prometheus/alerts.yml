# Examples: set the thresholds for your own load and budget.
# Every daemon of a cluster reports the same figures for runs, queues and spend, so those take max and not sum.
groups:
  - name: ratchetd
    rules:
      - record: agent_status:ratchetd_runs:increase1h
        expr: max by (job, agent, status) (increase(ratchetd_runs_total[1h]))

      - alert: RatchetdDown
        expr: max by (job) (up{job=~"ratchetd.*"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No daemon answers. Read its log; a wrong token looks the same."

      - alert: RatchetdDaemonDown
        expr: up{job=~"ratchetd.*"} == 0 and on (job) max by (job) (up) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer. The others take over its runs."

      - alert: RatchetdStoreDown
        expr: ratchetd_store_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use its store, and refuses webhooks. Look at NATS and its disk."

      - alert: RatchetdQueueStuck
        expr: |
          max by (job, agent) (ratchetd_queue_waiting) > 0
          unless on (job, agent) max by (job, agent) (ratchetd_queue_in_hand) > 0
          unless on (job, agent) max by (job, agent) (ratchetd_agent_paused) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "Requests wait for {{ $labels.agent }}, and no worker takes them. See `ratchetd status`."

      - alert: RatchetdAgentPaused
        expr: max by (job, agent) (ratchetd_agent_paused) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }} is paused, and its requests wait. See `ratchetd dlq list`, then `agents resume`."

      - alert: RatchetdOutboxStuck
        expr: max by (job) (ratchetd_outbox_pending) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The outbox has not been empty for 15 minutes. Slack or GitHub may be refusing replies."

      - alert: RatchetdDeadLetters
        expr: max by (job) (ratchetd_dead_letters) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Dead letters: {{ $value }}. See `ratchetd dlq list`."

      - alert: RatchetdIncidents
        expr: max by (job) (ratchetd_incidents) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Open incidents: {{ $value }}. See `ratchetd status`."

      - alert: RatchetdRunsFailing
        expr: |
          sum by (job, agent) (agent_status:ratchetd_runs:increase1h{status=~"unmet|ungraded|dead"})
            / sum by (job, agent) (agent_status:ratchetd_runs:increase1h{status!~"ignored|cancelled"}) > 0.5
          and sum by (job, agent) (agent_status:ratchetd_runs:increase1h{status=~"unmet|ungraded|dead"}) >= 5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Most of the last hour's runs of {{ $labels.agent }} fell short. See `ratchetd runs list`."

      - alert: RatchetdRunsSlow
        expr: histogram_quantile(0.9, max by (job, agent, le) (rate(ratchetd_run_duration_seconds_bucket[1h]))) > 900
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "A tenth of the runs of {{ $labels.agent }} take over 15 minutes."

      - alert: RatchetdSpendHigh
        expr: max by (job, agent) (increase(ratchetd_cost_usd_total[1h])) > 20
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }} spent over $20 in an hour. See `ratchetd spend`."

      - alert: RatchetdEventsRefused
        expr: sum by (job, source) (increase(ratchetd_events_refused_total[15m])) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Events from {{ $labels.source }} are being refused. The dashboard has the reasons."

      - alert: RatchetdExportsFailing
        expr: sum by (job, sink) (increase(ratchetd_export_failures_total[10m])) > 0
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "Telemetry is not reaching {{ $labels.sink }}. Runs are not affected."
