mqtt-client: &client
  <<: *client
