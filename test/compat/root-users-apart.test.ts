import { expect, test } from "vitest";
import { attemptNames, attemptsThatGetThrough, submitToYarn } from "../support/attempts.ts";
import { expectRefusal } from "../support/processes.ts";
import { inPod, newAccountsMachine } from "./support/accounts-machine.ts";

test.for([
  ["a root agent", "root", [], {}, "uid+sandbox"],
  ["a root agent with --run-as", "root", ["--run-as", "cy"], {}, "sandbox"],
  ["an unprivileged agent, beside a server of its own account", "cy", [], {}, "sandbox"],
  ["a root agent in a container that may not mount", "root", [], inPod, "uid"],
])("[quick] under %s, no attempt on another user gets through", async ([, account, flags, options, separation]) => {
  const machine = await newAccountsMachine();
  await machine.startServer(account);
  await machine.startAgent(account, flags, options);
  expect(await machine.box.node()).toMatchObject({ separation });
  expect(await attemptsThatGetThrough(machine.box, machine.creelsFiles)).toEqual([]);

  // A job could keep a way to read its pipes, so the next must not get the same.
  const seen = [];
  for (let job = 0; job < 4; job++)
    seen.push((await machine.runAs("bo", { command: "readlink /proc/$$/fd/[12]" })).stdout);
  expect(new Set(seen.join("").match(/^pipe:.*/gm)).size).toBe(8);
});

test.for([
  ["a root agent", "root", []],
  ["a root agent with --run-as", "root", ["--run-as", "cy"]],
  ["an unprivileged agent", "cy", []],
])("under %s, the folders on a --local-dir are kept apart too, wherever it is", async ([, account, flags]) => {
  const machine = await newAccountsMachine();
  const { box } = machine;
  // A sandbox replaces /var/tmp, and jobs may not pass a folder that is closed.
  const disks = ["/mnt/disk", "/var/tmp/disk", "/mnt/closed/disk"];
  machine.sh(`mount -t tmpfs test-tmp /var/tmp; mkdir -p ${disks.join(" ")}; chmod 700 /mnt/closed`);
  machine.sh(`chown ${account} /mnt/closed ${disks.join(" ")}`);
  await machine.startServer(account);
  await machine.startAgent(account, [...flags, "--local-dir", disks.join()]);
  const printedBy = async (user: string, script: string) => {
    const { token } = await box.api("POST", "/tokens", { user });
    const id = await submitToYarn(box, token, `(${script}; echo DONE) ><LOG_DIR>/stdout; sleep 600`);
    await expect.poll(() => box.log(id)).toMatch(/DONE/);
    return (await box.log(id)).split("\n").slice(0, -2);
  };
  const his = await printedBy(
    "bo",
    "echo $LOCAL_DIRS | tr , '\\n' | xargs -I@ sh -c 'echo secret >@/own && echo @/own'",
  );
  expect(his).toEqual(disks.map((disk) => expect.stringMatching(`^${disk}/`)));
  expect(machine.sh(`cat ${his.join(" ")}`)).toBe("secret\n".repeat(3));
  expect(await printedBy("ana", `cat ${his.join(" ")} /mnt/box/ash/agent/disks/*/*/own`)).toEqual([]);
  for (const path of his) {
    const job = { command: "cat his", files: [{ source: `file://${path}`, as: "his" }] };
    expect(await machine.runAs("ana", job)).toMatchObject({ state: "failed", stdout: "" });
  }
});

test("[quick] with --sandbox off every attempt gets through, and the agent and `creel nodes` say so", async () => {
  const machine = await newAccountsMachine();
  await machine.startServer("cy");
  const agent = await machine.startAgent("cy", ["--sandbox", "off"]);
  expect(agent.stderr).toMatch(/--sandbox off: a job can read/);
  expect((await machine.box.creel(["nodes"])).stdout).toMatch(/SEPARATION.*\nash .* none /);
  expect(await attemptsThatGetThrough(machine.box, machine.creelsFiles)).toEqual(attemptNames);
});

test("[quick] an agent that cannot keep users apart refuses to start, with the cause", async () => {
  const machine = await newAccountsMachine();
  await machine.startServer("root");
  machine.box.write("bin/mount", "#!/bin/sh\n", { mode: 0o755 });
  const silentMount = { env: { PATH: `/mnt/box/bin:${process.env.PATH}` } };
  for (const [flags, options, cause] of [
    [
      ["--run-as", "cy"],
      inPod,
      /cannot here \(cannot make a sandbox: unshare.*not permitted\); leave out --run-as.*--sandbox off/,
    ],
    [["--sandbox", "on"], inPod, /--sandbox on: cannot make a sandbox: unshare/],
    [["--run-as", "cy"], silentMount, /nothing was mounted on \/proc/],
    [["--run-as", "root"], {}, /no sandbox holds root/],
    [["--sandbox", "off"], {}, /needs --run-as USER/],
  ])
    expectRefusal(await machine.launchAgent("root", flags, options).ended, cause);

  machine.sh("chown -R cy /mnt/box/agent.token /mnt/box/ash");
  // A process in a chroot may make no user namespace, as on a machine that has them turned off.
  machine.sh("mkdir /mnt/root; mount --rbind / /mnt/root");
  const ended = await machine.launchAgent("cy", [], { before: ["chroot", "/mnt/root"] }).ended;
  expectRefusal(ended, /cannot here \(cannot make a sandbox: unshare.*run it as root, or allow user namespaces/);
});
