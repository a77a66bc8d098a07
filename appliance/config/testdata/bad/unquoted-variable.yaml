users:
  - {userid: hmi, password: ${PASSWORD}}
