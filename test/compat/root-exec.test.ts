import { once } from "node:events";
import { expect, test } from "vitest";
import { readAllProcesses, readProcFile } from "../../src/agent/node/processes.ts";
import { clientOf, execIn, startJob } from "../support/exec.ts";
import { newSandbox } from "../support/processes.ts";
import { newValue, setSecret } from "../support/secrets.ts";
import { expectTrueStats } from "../support/stats.ts";
import { inPod, newAccountsMachine } from "./support/accounts-machine.ts";
import { requireRoot } from "./support/root.ts";

const describeSelf = `echo $(id; umask; pwd; ulimit -u; cat /proc/self/cgroup; readlink /proc/self/ns/*; ls /proc/self/fd
  grep -E '^(NoNewPrivs|Cap(Inh|Prm|Eff|Amb))' /proc/self/status; env | grep -Ev '^(CREEL_EXEC_ID|JVM_PID|SHLVL|TERM|_)=' | sort)`;
const terminal = { columns: 80, rows: 24 };

test.for([
  ["a root agent", "root", [], {}, true],
  ["a root agent with --run-as", "root", ["--run-as", "cy"], {}, false],
  ["--run-as and no sandbox", "root", ["--run-as", "cy", "--sandbox", "off"], {}, true],
  ["an unprivileged agent", "cy", [], {}, false],
  ["a root agent that may not mount", "root", [], inPod, true],
])("under %s, an exec is as the job is, before and after a restart", async ([, account, flags, options, isNamed]) => {
  const machine = await newAccountsMachine();
  const { box } = machine;
  await machine.startServer(account);
  const agent = await machine.startAgent(account, flags, options);
  box.token = (await box.api("POST", "/tokens", { user: "ana" })).token;
  const secret = newValue();
  await setSecret(box, "KEY", secret);
  const command = `echo $$ >pid; ${describeSelf}; exec sleep 600`;
  const { id, container } = await startJob(box, { command, secrets: ["KEY"] });
  await expect.poll(() => box.log(id)).toMatch(secret);
  const expectSameAsJob = async () => {
    const own = (await box.log(id)).trim();
    expect(own).toMatch(/^uid=[1-9].* NoNewPrivs: 1 /);
    for (const more of [{}, { terminal }])
      expect((await execIn(box, container, describeSelf, more)).stdout.trim()).toBe(own);
  };

  // This one stays open, so the others would show a descriptor of its that had leaked.
  const script = `trap 'echo caught' INT; echo a >/dev/tty; echo b >/dev/stderr; ${isNamed ? "echo c >$(tty)" : "echo c"}; read; read`;
  const open = await clientOf(box).exec(container, { command: ["bash", "-c", script], terminal });
  let screen = "";
  open.stdout.on("data", (bytes) => {
    screen += bytes;
  });
  await expect.poll(() => screen).toBe("a\r\nb\r\nc\r\n");
  open.stdin.write("\x03");
  await expect.poll(() => screen).toContain("caught");
  await expectSameAsJob();
  // As a debugger needs to.
  expect((await execIn(box, container, "cat /proc/$(cat pid)/environ")).stdout).toContain(secret);
  const isRoots = (pid) => /^Uid:\s+0\s/m.test(readProcFile(pid, "status"));
  const exposed = readAllProcesses().filter(({ pid }) =>
    (readProcFile(pid, "cmdline") + (isRoots(pid) ? readProcFile(pid, "environ") : "")).includes(secret),
  );
  expect(exposed).toEqual([]);

  await agent.kill();
  await expect(open.exitCode).rejects.toThrow();
  await machine.startAgent(account, flags, options);
  await expectSameAsJob();
  const last = await clientOf(box).exec(container, { command: ["sh", "-c", "trap '' TERM; echo; sleep 600"] });
  await once(last.stdout, "data");
  await box.kill(id);
  await expect(last.exitCode).rejects.toThrow("the container has ended");
});

test("[quick] without tokens, another account cannot use a ticket", async () => {
  const { box, sh } = await newAccountsMachine();
  await box.startServer();
  await box.startAgent();
  const { ticket } = await box.api("POST", `/containers/${(await startJob(box)).container}/execs`, {});
  const script = `new (require("/mnt/creel/node_modules/ws"))("${box.url}/creel/v1/execs/${ticket}")
    .on("open", () => { console.log("open"); process.exit() }).on("error", (error) => console.log(error.message))`;
  box.write("open.cjs", script);
  expect(sh("cd /; setpriv --reuid=cy --regid=cy --clear-groups /mnt/node /mnt/box/open.cjs")).toContain("403");
  expect(sh("/mnt/node /mnt/box/open.cjs")).toBe("open\n");
});

test("[quick] in a cgroup, live use leaves out page cache, and an exec is held to the memory limit", async () => {
  requireRoot();
  const box = newSandbox();
  await box.startServer();
  await box.startAgent("ash", ["--isolation", "cgroup"]);
  await box.kill((await expectTrueStats(box)).id);
  const { id, container } = await startJob(box, { resources: { mem: 32 } });
  await execIn(box, container, "printf -v large %0100000000d 0").catch(() => {});
  await box.finished(id);
  expect((await box.containers(id))[0].exit.cause).toBe("outOfMemory");
});
