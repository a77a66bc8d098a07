# The way that RESTHeart's users write the file: every block says enabled, and
# unused keys are ~.
core: {name: default}
logging: {log-level: INFO}
plugins-args:
  mqtt-client:
    enabled: true
    client-id: restheart-default
    protocol-version: 3
    username: ~
    tls-trust-store: ~
    will: {topic: ~, payload: ~, qos: 0, retain: false}
  mqtt-router: {enabled: true, subscriptions: [{topic: "plant/#", qos: "1"}]}
  mqtt-connector: {enabled: true}
  mqtt-status: {enabled: true}
  mqtt-metrics-collector: {enabled: true}
  mqtt-rest: {enabled: true}
  mqtt-topic-authorizer: {enabled: true, acl: {admin: ["#"]}}
  mqtt-mongo-writer: {enabled: false, buffer: {strategy: RING-BUFFER, max-bytes: 67108864}}
