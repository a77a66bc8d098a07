mqtt-client:
  username: ${SPILLWAY_TEST_UNSET}
  client-id: ${USER:-plc}
  password: hunter2${
core: {name: "${file:testdata/absent}"}
