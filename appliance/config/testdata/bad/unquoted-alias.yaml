mqtt-client:
  username: plc
  password: *hunter2
