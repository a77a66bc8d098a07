mqtt-client: {broker-url: "tcp://plc:hunter2@broker"}
mclient: {connection-string: "mongodb://admin:hunter2@db/?w=0"}
mqtt-topic-authorizer:
  acl:
    reader:
      - sensors/#/temp
mqtt-sse:
  pipeline:
    - topic: a
      stages:
        - {type: throttle, window-ms: 5}
