# yaml-language-server: $schema=../../dist/schemas/job.schema.json
# npx creel run --local -f examples/wordcount/job.yaml
name: wordcount
command: node count.mjs texts/part-$CREEL_INDEX.txt
instances: 3
retries: 1
timeout: 5m
resources: { cpus: 0.5, mem: 128M }
files:
  - count.mjs
  - texts
