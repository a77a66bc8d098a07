# A file that uses most blocks.
profile: durable
state-dir: /var/lib/spillway
core:
  name: line-3
logging: {log-level: warn, format: json}
http-listener:
  host: 0.0.0.0
  port: 8081
cors-origins: ["https://hmi.example"]
users:
  - userid: hmi
    password: 0123
    roles: [reader]
mqtt-topic-authorizer:
  acl:
    reader:
      - "sensors/#"
mqtt-client:
  broker-url: tcp://plc:1884
  protocol-version: 5
  clean-session: false
  max-message-bytes: 1MB
  will:
    topic: gateways/line-3
    payload: offline
    retain: true
mqtt-sse:
  pipeline:
    - topic: "sensors/#"
      stages:
        - {type: filter, jsonpath: $.value, condition: "> 30"}
mqtt-mongo-writer:
  buffer:
    capacity: 25000
  mongo-sink:
    - topic: "sensors/#"
      database: iot
      collection: events
      qos: 2
wal:
  max-bytes: 2GB
