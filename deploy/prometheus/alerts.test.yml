# promtool test rules alerts.test.yml
# Each alert is quiet at first and then fires once, although two daemons report.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="ratchetd",instance="a"}', values: 1x9 0x60 }
      - { series: 'up{job="ratchetd",instance="b"}', values: 1x9 0x60 }
    alert_rule_test:
      - { alertname: RatchetdDown, eval_time: 11m }
      - { alertname: RatchetdDaemonDown, eval_time: 30m }
      - alertname: RatchetdDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: { job: ratchetd, severity: critical }
            exp_annotations:
              summary: "No daemon answers. Read its log; a wrong token looks the same."

  - interval: 1m
    input_series:
      - { series: 'up{job="ratchetd",instance="a"}', values: 1x9 0x60 }
      - { series: 'up{job="ratchetd",instance="b"}', values: 1x70 }
    alert_rule_test:
      - { alertname: RatchetdDaemonDown, eval_time: 14m }
      - { alertname: RatchetdDown, eval_time: 30m }
      - alertname: RatchetdDaemonDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: ratchetd, instance: a, severity: warning }
            exp_annotations:
              summary: "a does not answer. The others take over its runs."

  - interval: 1m
    input_series:
      - { series: 'ratchetd_store_up{job="ratchetd",instance="a"}', values: 1x9 0x60 }
      - { series: 'ratchetd_store_up{job="ratchetd",instance="b"}', values: 1x70 }
    alert_rule_test:
      - { alertname: RatchetdStoreDown, eval_time: 11m }
      - alertname: RatchetdStoreDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: { job: ratchetd, instance: a, severity: critical }
            exp_annotations:
              summary: "a cannot use its store, and refuses webhooks. Look at NATS and its disk."

  - interval: 1m
    input_series:
      - { series: 'ratchetd_queue_waiting{job="ratchetd",instance="a",agent="docs"}', values: 2x30 }
      - { series: 'ratchetd_queue_waiting{job="ratchetd",instance="b",agent="docs"}', values: 2x30 }
      - { series: 'ratchetd_queue_in_hand{job="ratchetd",instance="a",agent="docs"}', values: 0x30 }
      - { series: 'ratchetd_queue_in_hand{job="ratchetd",instance="b",agent="docs"}', values: 0x30 }
      - { series: 'ratchetd_queue_waiting{job="ratchetd",agent="busy"}', values: 9x30 }
      - { series: 'ratchetd_queue_in_hand{job="ratchetd",agent="busy"}', values: 1x30 }
      - { series: 'ratchetd_queue_waiting{job="ratchetd",agent="paused"}', values: 9x30 }
      - { series: 'ratchetd_agent_paused{job="ratchetd",agent="paused"}', values: 1x30 }
    alert_rule_test:
      - { alertname: RatchetdQueueStuck, eval_time: 14m }
      - alertname: RatchetdQueueStuck
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: ratchetd, agent: docs, severity: critical }
            exp_annotations:
              summary: "Requests wait for docs, and no worker takes them. See `ratchetd status`."

  - interval: 1m
    input_series:
      - { series: 'ratchetd_agent_paused{job="ratchetd",instance="a",agent="docs"}', values: 1x30 }
      - { series: 'ratchetd_agent_paused{job="ratchetd",instance="b",agent="docs"}', values: 1x30 }
      - { series: 'ratchetd_agent_paused{job="ratchetd",instance="a",agent="briefing"}', values: 0x30 }
      - { series: 'ratchetd_agent_paused{job="ratchetd",instance="b",agent="briefing"}', values: 0x30 }
    alert_rule_test:
      - { alertname: RatchetdAgentPaused, eval_time: 4m }
      - alertname: RatchetdAgentPaused
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: ratchetd, agent: docs, severity: warning }
            exp_annotations:
              summary: "docs is paused, and its requests wait. See `ratchetd dlq list`, then `agents resume`."

  - interval: 1m
    input_series:
      - { series: 'ratchetd_outbox_pending{job="ratchetd",instance="a"}', values: 1x9 0 1x30 }
      - { series: 'ratchetd_outbox_pending{job="ratchetd",instance="b"}', values: 1x9 0 1x30 }
    alert_rule_test:
      - { alertname: RatchetdOutboxStuck, eval_time: 20m }
      - alertname: RatchetdOutboxStuck
        eval_time: 27m
        exp_alerts:
          - exp_labels: { job: ratchetd, severity: warning }
            exp_annotations:
              summary: "The outbox has not been empty for 15 minutes. Slack or GitHub may be refusing replies."

  - interval: 1m
    input_series:
      - { series: 'ratchetd_dead_letters{job="ratchetd",instance="a"}', values: 3x30 }
      - { series: 'ratchetd_dead_letters{job="ratchetd",instance="b"}', values: 3x30 }
    alert_rule_test:
      - { alertname: RatchetdDeadLetters, eval_time: 4m }
      - alertname: RatchetdDeadLetters
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: ratchetd, severity: warning }
            exp_annotations:
              summary: "Dead letters: 3. See `ratchetd dlq list`."

  - interval: 1m
    input_series:
      - { series: 'ratchetd_incidents{job="ratchetd",instance="a"}', values: 3x30 }
      - { series: 'ratchetd_incidents{job="ratchetd",instance="b"}', values: 3x30 }
    alert_rule_test:
      - { alertname: RatchetdIncidents, eval_time: 9m }
      - alertname: RatchetdIncidents
        eval_time: 11m
        exp_alerts:
          - exp_labels: { job: ratchetd, severity: warning }
            exp_annotations:
              summary: "Open incidents: 3. See `ratchetd status`."

  - interval: 1m
    input_series:
      - { series: 'ratchetd_runs_total{job="ratchetd",instance="a",agent="docs",status="unmet"}', values: 0+2x60 }
      - { series: 'ratchetd_runs_total{job="ratchetd",instance="b",agent="docs",status="unmet"}', values: 0+2x60 }
      - { series: 'ratchetd_runs_total{job="ratchetd",instance="a",agent="docs",status="passed"}', values: 0+1x60 }
      - { series: 'ratchetd_runs_total{job="ratchetd",instance="b",agent="docs",status="passed"}', values: 0+1x60 }
      - { series: 'ratchetd_runs_total{job="ratchetd",instance="a",agent="docs",status="ignored"}', values: 0+9x60 }
      - { series: 'ratchetd_runs_total{job="ratchetd",instance="b",agent="docs",status="ignored"}', values: 0+9x60 }
      - { series: 'ratchetd_runs_total{job="ratchetd",instance="a",agent="briefing",status="dead"}', values: 0+1x3 3x56 }
      - { series: 'ratchetd_runs_total{job="ratchetd",instance="b",agent="briefing",status="dead"}', values: 0+1x3 3x56 }
    alert_rule_test:
      - { alertname: RatchetdRunsFailing, eval_time: 10m }
      - alertname: RatchetdRunsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: ratchetd, agent: docs, severity: warning }
            exp_annotations:
              summary: "Most of the last hour's runs of docs fell short. See `ratchetd runs list`."

  - interval: 1m
    input_series:
      - { series: 'ratchetd_run_duration_seconds_bucket{job="ratchetd",instance="a",agent="docs",le="900"}', values: 0x60 }
      - { series: 'ratchetd_run_duration_seconds_bucket{job="ratchetd",instance="b",agent="docs",le="900"}', values: 0x60 }
      - { series: 'ratchetd_run_duration_seconds_bucket{job="ratchetd",instance="a",agent="docs",le="3600"}', values: 0+1x60 }
      - { series: 'ratchetd_run_duration_seconds_bucket{job="ratchetd",instance="b",agent="docs",le="3600"}', values: 0+1x60 }
      - { series: 'ratchetd_run_duration_seconds_bucket{job="ratchetd",instance="a",agent="docs",le="+Inf"}', values: 0+1x60 }
      - { series: 'ratchetd_run_duration_seconds_bucket{job="ratchetd",instance="b",agent="docs",le="+Inf"}', values: 0+1x60 }
    alert_rule_test:
      - { alertname: RatchetdRunsSlow, eval_time: 20m }
      - alertname: RatchetdRunsSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: ratchetd, agent: docs, severity: info }
            exp_annotations:
              summary: "A tenth of the runs of docs take over 15 minutes."

  - interval: 1m
    input_series:
      - { series: 'ratchetd_cost_usd_total{job="ratchetd",instance="a",agent="docs"}', values: 0+0.5x60 }
      - { series: 'ratchetd_cost_usd_total{job="ratchetd",instance="b",agent="docs"}', values: 0+0.5x60 }
      - { series: 'ratchetd_cost_usd_total{job="ratchetd",instance="a",agent="briefing"}', values: 0+0.25x60 }
      - { series: 'ratchetd_cost_usd_total{job="ratchetd",instance="b",agent="briefing"}', values: 0+0.25x60 }
    alert_rule_test:
      - { alertname: RatchetdSpendHigh, eval_time: 30m }
      - alertname: RatchetdSpendHigh
        eval_time: 60m
        exp_alerts:
          - exp_labels: { job: ratchetd, agent: docs, severity: warning }
            exp_annotations:
              summary: "docs spent over $20 in an hour. See `ratchetd spend`."

  - interval: 1m
    input_series:
      - { series: 'ratchetd_events_refused_total{job="ratchetd",instance="a",source="slack"}', values: 0+0.5x60 }
      - { series: 'ratchetd_events_refused_total{job="ratchetd",instance="b",source="slack"}', values: 0+0.5x60 }
    alert_rule_test:
      - { alertname: RatchetdEventsRefused, eval_time: 20m }
      - alertname: RatchetdEventsRefused
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: ratchetd, source: slack, severity: warning }
            exp_annotations:
              summary: "Events from slack are being refused. The dashboard has the reasons."

  - interval: 1m
    input_series:
      - { series: 'ratchetd_export_failures_total{job="ratchetd",instance="a",sink="otlp"}', values: 0+1x60 }
      - { series: 'ratchetd_export_failures_total{job="ratchetd",instance="b",sink="otlp"}', values: 0x60 }
    alert_rule_test:
      - { alertname: RatchetdExportsFailing, eval_time: 10m }
      - alertname: RatchetdExportsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: ratchetd, sink: otlp, severity: info }
            exp_annotations:
              summary: "Telemetry is not reaching otlp. Runs are not affected."
