mqtt-mongo-writer:
  mongo-sink:
    - topic: a
      database: ""
https-listener: {port: 4443}
mqtt-sse:
  pipeline: [{topic: a, stages: [{field: $.v}]}]
