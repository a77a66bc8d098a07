http: {enabled: false}
metrics: {none: {}}
tracer: {none: {}}
{{- $mqtt := printf `{urls: ["%s"], topics: ["sensors/#"], qos: %d, client_id: subject, clean_session: false}` .BrokerURL .QoS}}
{{- if eq .Buffer "sqlite"}}
input:
  batched:
    child:
      mqtt: {{$mqtt}}
    policy: {count: 1000, period: 100ms}
buffer:
  sqlite: {path: "{{.Dir}}/buffer.db"}
{{- else}}
input:
  mqtt: {{$mqtt}}
buffer:
  memory:
    limit: 524288000
    batch_policy: {enabled: true, count: 1000, period: 100ms}
{{- end}}
output:
  mongodb:
    url: "{{.MongoURI}}"
    database: {{.Database}}
    collection: {{.Collection}}
    operation: insert-one # one bulk write for each batch
    write_concern: {w: "1", j: false}
    max_in_flight: 64
    document_map: |
      root.topic = @mqtt_topic
      root.payload = content().string()
      root.ts = {"$date": {"$numberLong": timestamp_unix_milli().string()}}
