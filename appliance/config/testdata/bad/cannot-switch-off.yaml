mqtt-connector: {enabled: false}
mqtt-status: {enabled: false}
mqtt-topic-authorizer: {enabled: false}
mclient: {enabled: false}
mqtt-router:
  subscriptions: [{topic: a, enabled: false}]
mqtt-rest: {enabled: nope}
