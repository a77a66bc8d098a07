mqtt-sse:
  default-topic: #
mqtt-topic-authorizer:
  acl:
    admin:
      - #
mqtt-client:
  password: #hunter2
users:
  - userid: a
    password: !hunter2
  - userid: b
    password: &hunter2
  - {userid: c, password: first,hunter2}
