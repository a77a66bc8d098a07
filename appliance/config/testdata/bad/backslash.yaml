mqtt-client:
  username: "PLANT\operator"
