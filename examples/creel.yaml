# yaml-language-server: $schema=../dist/schemas/creel.schema.json
# creel up --config examples/creel.yaml
nodeTimeout: 2m
cache: { maxSize: 20G, staleAfter: 7d }
retention: { apps: 90d, logs: 14d }

# Nodes started with --attributes 'lifecycle:spot' take only jobs that allow or require it.
reservedAttributes: { lifecycle: [spot] }

queues:
  services: { guaranteed: 30%, preempt: true }
  analytics: { weight: 2, guaranteed: 40%, max: 80% }
  analytics.etl: { weight: 3 }
  analytics.adhoc: { max: 50% }
  default: { masterShare: 50% }
