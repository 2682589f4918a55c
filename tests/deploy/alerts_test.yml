# For `promtool test rules`.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - name: a healthy service raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="foreact"}', values: 1x60}
      - {series: foreact_ready, values: 1x60}
      - {series: foreact_open_streams, values: 10x60}
      - {series: foreact_max_streams, values: 100x60}
      - {series: 'foreact_rejections_total{reason="busy"}', values: 3x60}
      - {series: foreact_broker_disconnected, values: 0x60}
      - {series: 'foreact_predictions_total{model="m"}', values: 0+100x60}
      - {series: 'foreact_unfamiliar_total{model="m"}', values: 0+5x60}
      - {series: 'foreact_scored_total{model="m", horizon="30"}', values: 0+100x60}
      - {series: 'foreact_correct_total{model="m", horizon="30", predictor="model"}', values: 0+60x60}
      - {series: 'foreact_correct_total{model="m", horizon="30", predictor="repeat"}', values: 0+45x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 60m, exp_samples: []}

  - name: a failing service raises every alert
    interval: 1m
    input_series:
      - {series: foreact_ready, values: 0x60}
      - {series: foreact_open_streams, values: 90x60}
      - {series: foreact_max_streams, values: 100x60}
      - {series: foreact_broker_disconnected, values: 1x60}
      - {series: 'foreact_predictions_total{model="m"}', values: 0+100x60}
      - {series: 'foreact_unfamiliar_total{model="m"}', values: 0+50x60}
      - {series: foreact_unrecorded_frames, values: 0+1x60}
      - {series: 'foreact_model_refused{model="m"}', values: 1x60}
      - {series: 'foreact_rejections_total{reason="busy"}', values: 0+1x60}
      - {series: 'foreact_rejections_total{reason="internal"}', values: 0+1x60}
      - {series: 'foreact_queue_seconds_bucket{lane="live", le="1.0"}', values: 0+9x60}
      - {series: 'foreact_queue_seconds_bucket{lane="live", le="+Inf"}', values: 0+9x60}
      - {series: 'foreact_scored_total{model="m", horizon="30"}', values: 0+100x60}
      - {series: 'foreact_correct_total{model="m", horizon="30", predictor="model"}', values: 0+40x60}
      - {series: 'foreact_correct_total{model="m", horizon="30", predictor="repeat"}', values: 0+45x60}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 60m
        exp_samples: [{labels: "{}", value: 11}]

  - name: a replica that leaves DNS is down, unless another takes its place
    interval: 1m
    input_series:
      - {series: 'up{job="foreact", instance="stays"}', values: 1x60}
      - {series: 'up{job="foreact", instance="replaced"}', values: 1x10 stale}
      - {series: 'up{job="foreact", instance="leaves"}', values: _x12 1x18 stale}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="ForeactReplicaDown"}', eval_time: 25m, exp_samples: []}
      - expr: count(ALERTS{alertname="ForeactReplicaDown", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: "{}", value: 1}]
