import { join } from "node:path";
import { installFromCondaForge } from "../../../test/compat/support/install.js";
import { jsonClient } from "../../json-client.js";
import { inFolder, startDaemon, until, write } from "../daemons.js";

const megahertzPerCpu = 1000;

const settings = (cpus, memoryMiB) => `
data_dir = "${inFolder("data")}"
log_level = "WARN"
bind_addr = "127.0.0.1"
advertise {
  http = "127.0.0.1"
  rpc = "127.0.0.1"
  serf = "127.0.0.1"
}

# Otherwise it calls an update server, Consul, Vault and the clouds' metadata addresses.
disable_update_check = true
consul {
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}

server {
  enabled = true
  bootstrap_expect = 1
}
client {
  enabled = true
  servers = ["127.0.0.1:4647"]
  network_interface = "lo"
  cpu_total_compute = ${cpus * megahertzPerCpu}
  memory_total_mb = ${memoryMiB}
  # No collection of old allocations while it is measured.
  gc_max_allocs = 10000
  gc_disk_usage_threshold = 100
  gc_inode_usage_threshold = 100
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist" = "raw_exec"
  }
}
plugin "raw_exec" {
  config {
    enabled = true
  }
}
`;

const job = (ID, command) => ({
  ID,
  Type: "batch",
  TaskGroups: [
    {
      Name: "job",
      RestartPolicy: { Attempts: 0, Mode: "fail" },
      ReschedulePolicy: { Attempts: 0, Unlimited: false },
      Tasks: [
        {
          Name: "job",
          Driver: "raw_exec",
          Config: { command: "/bin/bash", args: ["-c", command] },
          Resources: { CPU: megahertzPerCpu, MemoryMB: 1024 },
        },
      ],
    },
  ],
});

function configure({ installed: programs, cpus, memoryMiB }) {
  const file = write("nomad.hcl", settings(cpus, memoryMiB));
  const call = jsonClient("http://127.0.0.1:4646/v1");
  const unfinished = `/jobs?per_page=1&filter=${encodeURIComponent('Status != "dead"')}`;
  let jobs = 0;
  return {
    start() {
      startDaemon("nomad", [join(programs, "nomad"), "agent", "-config", file]);
      return until(() => call("GET", "/status/leader?stale"));
    },
    submit: (command) => call("POST", "/jobs", { Job: job(`job-${++jobs}`, command) }),
    untilIdle: () => until(async () => (await call("GET", unfinished)).length === 0, 200),
    describe: async () => `Nomad ${(await call("GET", "/agent/self")).member.Tags.build}`,
  };
}

export const nomad = { install: () => installFromCondaForge("nomad", ["nomad=1.11.3"]), configure };
