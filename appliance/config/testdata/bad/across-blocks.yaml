profile: durable
mqtt-mongo-writer:
  buffer: {strategy: ring-buffer}
