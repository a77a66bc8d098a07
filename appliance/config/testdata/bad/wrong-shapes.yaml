mclient: mongodb://admin:hunter2@db
cors-origins: https://hmi.example
users: [admin:hunter2]
mqtt-topic-authorizer: {acl: [admin]}
mqtt-client:
  will: {topic: state, payload: {online: false}}
