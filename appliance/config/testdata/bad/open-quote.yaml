mqtt-client:
  password: "hunter2
  username: plc
