profile: safe
http-listener: {port: 80800}
mqtt-client:
  keep-alive-seconds: 60s
  clean-session: maybe
  receive-maximum: 1.000
  max-message-bytes: 15 parsecs
mqtt-router:
  last-message-cache-size: 99999999999999999999
  max-inflight-messages-per-second: -1
