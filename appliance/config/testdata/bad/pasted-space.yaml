profile: durable
state-dir: /var/lib/spillway
