import { mkdirSync } from "node:fs";
import { runProgram } from "../../../test/compat/support/install.js";
import { baseline } from "../../launch.js";
import { inFolder, runToEnd } from "../daemons.js";

const program = [
  "podman",
  "--runtime=runc",
  "--cgroup-manager=cgroupfs",
  "--events-backend=none",
  "--storage-driver=overlay",
];
/** As Creel runs it. Setting up a network of its own would take podman longer than all the rest. */
const run = ["run", "--rm", "--network=host", "--tls-verify=false", "--cpus=1", "--memory=1g", "--log-driver=k8s-file"];

function configure() {
  let last;
  return {
    submit: baseline.submit,
    /** It keeps locks and caches in fixed places, which must not be the machine's. */
    async start() {
      mkdirSync(inFolder("containers"));
      const script = 'mount -t tmpfs run /run; mount -t tmpfs shm /dev/shm; mount --bind "$0" /var/lib/containers';
      await runToEnd("podman", ["sh", "-ec", script, inFolder("containers")]);
      await runToEnd("podman", [...program, "info"]);
    },
    submitInImage(image, command) {
      last = runToEnd("podman", [...program, ...run, image, ...command]);
    },
    untilIdle: () => last,
    describe: async () => (await runProgram("podman", ["--version"])).trim(),
  };
}

export const podman = { configure };
