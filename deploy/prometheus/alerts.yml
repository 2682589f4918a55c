groups:
  - name: foreact
    rules:
      - alert: ForeactUnavailable
        expr: absent(foreact_ready == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica is ready.

      - alert: ForeactReplicaDown
        expr: up{job="foreact"} == 0 or foreact_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped, or has no model. Read its log."

      # A container that stops also leaves DNS, and then has no `up` at all.
      - alert: ForeactReplicaDown
        expr: >-
          (count(up{job="foreact"}) or vector(0))
          < max_over_time(count(up{job="foreact"})[1h:1m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: There are fewer replicas than in the last hour.

      - alert: ForeactInternalErrors
        expr: increase(foreact_rejections_total{reason="internal"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} failed on valid input. Read its log."

      - alert: ForeactRefusingWork
        expr: sum(rate(foreact_rejections_total{reason="busy"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Requests or streams are being turned away. Add replicas.

      - alert: ForeactNearStreamLimit
        expr: sum(foreact_open_streams) / sum(foreact_max_streams) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 80 % of the stream limit is in use. Add replicas.

      - alert: ForeactSlow
        expr: >-
          histogram_quantile(0.99,
            sum by (instance, le) (rate(foreact_queue_seconds_bucket{lane="live"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Live steps wait over 250 ms on {{ $labels.instance }}. Add replicas."

      - alert: ForeactModelRefused
        expr: max by (model) (foreact_model_refused) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The published version of {{ $labels.model }} does not load. The log says why."

      - alert: ForeactRecordingLost
        expr: delta(foreact_unrecorded_frames[10m]) > 0 or delta(foreact_unrecorded_messages[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot record. Its folder or its disk may be full."

      - alert: ForeactBrokerUnreachable
        expr: foreact_broker_disconnected == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its MQTT broker. Its log says why."

      # On input like a model's training data, the share is about 0.01.
      - alert: ForeactUnfamiliarInput
        expr: >-
          sum by (model) (rate(foreact_unfamiliar_total[10m]))
          / sum by (model) (rate(foreact_predictions_total[10m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The input of {{ $labels.model }} is unlike its training data. Check the sensors."

      # At short horizons "repeat" is nearly always right, so it is no yardstick there.
      - alert: ForeactNoBetterThanRepeat
        expr: >-
          sum by (model) (increase(foreact_correct_total{predictor="model", horizon!~"1|5|10"}[6h]))
          <= sum by (model) (increase(foreact_correct_total{predictor="repeat", horizon!~"1|5|10"}[6h]))
          and sum by (model) (increase(foreact_scored_total{horizon!~"1|5|10"}[6h])) > 500
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Beyond 10 s, {{ $labels.model }} is no better than repeating. Retrain it."
