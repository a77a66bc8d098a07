mqtt-client:
    username: plc
    client-id: a
  password: hunter2
