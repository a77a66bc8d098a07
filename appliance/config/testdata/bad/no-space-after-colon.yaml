users:
  - {userid: hmi, password:hunter2}
mqtt-client: {username=plc}
