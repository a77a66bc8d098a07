mqtt-client:
  tls-trust-store: /etc/trust.jks
  tls-trust-store-password: hunter2
  subscriptions: [{topic: a}]
mqtt-mongo-writer:
  buffer: {max-wait-ms: 100}
  drain: {max-retries: 3}
