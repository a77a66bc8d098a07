# Spillway's configuration. As shipped it stores nothing, and answers only on this
# machine. Every key and its default: /usr/share/doc/spillway/configuration.md.gz
#
# To use a line that starts with # and no space, remove the #. Then:
#   spillway check --connect
#   systemctl restart spillway

# telemetry: fast, and spares flash; a crash or power cut loses what is in memory.
# durable: every message is on disk before the broker is told that it arrived.
profile: telemetry

mqtt-client:
  broker-url: tcp://localhost:1883
  #username: spillway
  #password: "${MQTT_PASSWORD}"

# Keep passwords in spillway.env, beside this file, and name them here as "${NAME}".
mclient:
  connection-string: mongodb://127.0.0.1:27017

mqtt-mongo-writer:
  # Which topics are stored, and where.
  mongo-sink:
    #- {topic: "sensors/#", database: iot, collection: events}

  # What is held while MongoDB is away. Beyond it the broker must queue, and
  # Mosquitto discards past 1000 messages: see /usr/share/spillway/mosquitto.conf.
  #buffer: {capacity: 10000, max-bytes: 64MB}

# The dashboard, REST and SSE. The host 0.0.0.0 opens them to the network.
http-listener:
  host: 127.0.0.1
  port: 8080

# Who may sign in. Paste what this prints: spillway user NAME --role reader
users:

# The topics that each role may read.
mqtt-topic-authorizer:
  acl:
    #reader: ["sensors/#"]
