# yaml-language-server: $schema=../../dist/schemas/job.schema.json
# creel run --detach -f examples/service/job.yaml
# `creel status ID` then shows each instance's node and port.
name: hello
type: service
command: [node, server.mjs]
instances: 2
resources: { cpus: 0.25, mem: 128M, ports: 1 }
files: [server.mjs]
placement:
  spread: { by: rack }
