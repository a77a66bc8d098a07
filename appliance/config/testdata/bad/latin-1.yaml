profile: durable
core: {name: "Köln"}
