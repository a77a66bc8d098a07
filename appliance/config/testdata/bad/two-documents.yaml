profile: durable
---
profile: telemetry
