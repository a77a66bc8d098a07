mqtt-client:
broker-url: tcp://plc:1883
mqtt-router:
  profile: durable
