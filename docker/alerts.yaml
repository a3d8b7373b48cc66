# Prometheus rules for the file that `heldonce status --prometheus` writes.
groups:
  - name: heldonce
    rules:
      - alert: HeldonceIncident
        expr: heldonce_open_incidents{kind!="blind"} > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.study }} has an open {{ $labels.kind }} incident. Run `heldonce status`."
      - alert: HeldonceBlind
        expr: heldonce_study_state{state="blind"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The monitor of {{ $labels.study }} cannot see, or has stopped. Run `heldonce status`."
      - alert: HeldonceRetrainingNeedsPerson
        expr: heldonce_retraining_waits{cause=~"person|gain|leak|fault"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The retraining of {{ $labels.study }} waits for a person. Run `heldonce status`."
      - alert: HeldonceStatusStale
        expr: time() - heldonce_status_timestamp_seconds > 7200 or absent(heldonce_status_timestamp_seconds)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "`heldonce status --prometheus` has not written its file for two hours."
