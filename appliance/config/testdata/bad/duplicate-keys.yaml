mqtt-client:
  username: a
  username: b
plugins-args:
  mqtt-client: {}
  users: []
