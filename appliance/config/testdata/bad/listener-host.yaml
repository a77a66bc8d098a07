http-listener: {host: "0.0.0.0:8080"}
https-listener: {host: "[::1]"}
