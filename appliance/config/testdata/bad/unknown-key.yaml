mqtt-client:
  broker-ulr: tcp://plc:1883
  keepAlive: 30
  pasword: hunter2
  reconnect: {colour: red}
mqtt-mongo-writer:
  mongo-sink:
    - {topic: a, database: iot, colection: events}
