```yaml
profile: durable
```
