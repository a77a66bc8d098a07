mqtt-client:
  username: gateway 
  password: “hunter2”
