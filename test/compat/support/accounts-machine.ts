import { chmodSync, mkdirSync, readFileSync } from "node:fs";
import { newSandbox } from "../../support/processes.ts";
import { projectRoot } from "../../support/sandbox.js";
import { newNamespace } from "./root.ts";

/** As in a pod, where root may change its uid and may not mount. root-kubernetes.test.ts has a real one. */
const withoutMounts = ["setpriv", "--bounding-set=-all,+chown,+dac_override,+fowner,+kill,+setgid,+setuid"];
export const inPod = { before: withoutMounts, env: { KUBERNETES_SERVICE_HOST: "127.0.0.1" } };

/**
 * A machine whose accounts a test may change: a mount namespace with its own /etc, and with the test's folder at /mnt/box.
 * It has the ordinary account cy, who owns that folder.
 */
export async function newAccountsMachine() {
  const box = newSandbox();
  const { prefix, sh } = await newNamespace("mount");
  chmodSync(box.dir, 0o755);
  for (const name of ["home", "shared"]) mkdirSync(box.path(name));
  sh(`mount -t tmpfs test-mnt /mnt; chmod 755 /mnt; cd /mnt; mkdir box creel etc etc-work; touch node
    mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=etc-work test-etc /etc
    mount --bind ${box.dir} box; mount --bind ${projectRoot} creel; mount --bind ${process.execPath} node
    useradd --uid 4321 --home-dir /mnt/box/home --no-log-init cy; chown cy box box/home; chmod 1777 box/shared`);
  const as = (account: string) => [
    ...prefix,
    ...["setpriv", `--reuid=${account}`, `--regid=${account}`, "--init-groups"],
    // The account may not be able to reach this checkout, or this Node, by their own paths.
    ...["sh", "-c", 'shift 2; exec /mnt/node /mnt/creel/bin/creel.js "$@"', "sh"],
  ];
  const machine = {
    box,
    sh,
    creelsFiles: ["data/admin.token", "data/server/state.sqlite", "agent.token"].map((name) => `/mnt/box/${name}`),

    async startServer(account = "root", flags: string[] = []) {
      const server = await box.startServer(["--auth", "token", "--data", "/mnt/box/data", ...flags], {
        prefix: as(account),
      });
      box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
      box.write("agent.token", (await box.api("POST", "/tokens", { user: "nodes", role: "agent" })).token, {
        mode: 0o600,
      });
      sh(`chown ${account} /mnt/box/agent.token`);
      return server;
    },

    launchAgent(account = "root", flags: string[] = [], { env = {}, before = [] } = {}) {
      const usual = ["--sandbox", "auto", "--data", "/mnt/box/ash", "--token-file", "/mnt/box/agent.token"];
      const [enter, become] = [as(account).slice(0, prefix.length), as(account).slice(prefix.length)];
      return box.launchAgent("ash", [...usual, ...flags], {
        prefix: [...enter, ...before, ...become],
        env: { HOME: "/mnt/box/home", ...env },
      });
    },

    async startAgent(...args: Parameters<typeof machine.launchAgent>) {
      const agent = machine.launchAgent(...args);
      await agent.printed(/joined/);
      return agent;
    },

    /** Runs a job of this user's to its end. */
    async runAs(user: string, job: object) {
      const id = await box.submit(job, (await box.api("POST", "/tokens", { user })).token);
      const { state } = await box.finished(id);
      return {
        state,
        exit: (await box.containers(id))[0].exit,
        stdout: await box.log(id),
        stderr: await box.log(id, "stderr"),
      };
    },
  };
  return machine;
}
