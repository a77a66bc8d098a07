mqtt-client.broker-url: tcp://plc
/mclient/connection-string: mongodb://u:hunter2@db
mqtt-mongo-writer:
  buffer.capacity: 5
