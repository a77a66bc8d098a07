state-dir: ~/spillway
