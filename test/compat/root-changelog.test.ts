import { dirname } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { properties } from "../support/hadoop-conf.ts";
import { clientPackages } from "./support/fs-shell.ts";
import { installFromMaven } from "./support/install.js";
import { buildLastRelease, releasedExample } from "./support/last-release.js";
import { example } from "./support/manual/examples.ts";
import { useThisBuild } from "./support/manual/readers.ts";
import { startSite } from "./support/manual/site.ts";
import { startVirtualMachine } from "./support/virtual-machine.ts";

// Each test sets a cluster up as the last release's manual says, gives it work, and then follows CHANGELOG.md.
// They need the repository's history, which CI's shallow clone lacks.

type Run = (commands: string) => Promise<string>;

const slowly = { timeout: 300_000, interval: 1000 };
const releaseFolder = async () => dirname(dirname(await buildLastRelease()));
const storedFiles = ["user/bo/notes", "tmp/notes"].map((path) => `$CREEL_SERVER/webhdfs/v1/${path}`);
const curlAs = (token: string) => `curl -sf --location-trusted -H "Authorization: Bearer ${token}"`;

/**
 * Submits, as the user bo, a finished job (1), a running one (2), a service (3) and a job that waits for the running
 * one's licence (4). `admin` runs commands with an admin's token, and `onNode` as root on the agent's machine.
 */
async function startWork(admin: Run, onNode: Run) {
  const asBo = (commands: string) => admin(`(export CREEL_TOKEN=$BO\n${commands})`);
  const submit = "creel run --detach --mem 64M --cpus 0.1";
  const needsLicence = (command: string) => JSON.stringify({ command, resources: { custom: { licence: 1 } } });
  const sayWho = "echo $(cat note) $(id -un)";
  await admin("BO=$(creel token create --user bo 2>/dev/null); echo uploaded > note");
  await asBo(`echo '${needsLicence(`${sayWho}; until [ -e /var/lib/go ]; do sleep 1; done; echo after; exit 7`)}' > held.json
    echo '${needsLicence(sayWho)}' > next.json
    ${submit} -- echo finished
    ${submit} --upload note -f held.json
    ${submit} --upload note --type service -- sh -c '${sayWho}; exec sleep 10000'
    ${submit} --upload note -f next.json`);
  const logOf = (id: number) => asBo(`creel logs ${id} || true`);
  for (const id of [2, 3]) await expect.poll(() => logOf(id), slowly).toBe("uploaded creel\n");
  const statusOf = async (id: number) => JSON.parse(await asBo(`creel status ${id} --json`));
  const node = async () => JSON.parse(await admin("creel nodes --json"))[0];
  const servicePid = await onNode("pgrep -fx 'sleep 10000'");

  return {
    asBo,
    async expectToGoOn() {
      await expect.poll(node, slowly).toMatchObject({ state: "active", separation: "uid+sandbox" });
      expect(await admin(example.upgradeCheck)).toMatch(/ active .*_0004 .*waiting.*_0003 .*running.*_0002 .*running/s);
      expect(await onNode("pgrep -fx 'sleep 10000'")).toBe(servicePid);
      expect(await logOf(1)).toBe("finished\n");
    },
    async expectToFinish() {
      await onNode("touch /var/lib/go");
      await expect.poll(async () => (await statusOf(4)).app.state, slowly).toBe("succeeded");
      expect(await statusOf(2)).toMatchObject({ app: { state: "failed", exitCode: 7 }, containers: [{ attempt: 1 }] });
      expect([await logOf(2), await logOf(4)]).toEqual(["uploaded creel\nafter\n", "uploaded bo\n"]);

      await asBo("creel restart 3");
      await expect.poll(() => logOf(3), slowly).toBe("uploaded bo\n");
    },
  };
}

describe("by hand, on two machines,", () => {
  const reader = useThisBuild();

  test("the changelog upgrades a cluster with tokens, TLS and running work, and its copy leads back", async () => {
    const [jar] = (await installFromMaven("hadoop-client", clientPackages)).split(":");
    const mounts = { "/root/earlier": await releaseFolder(), "/opt/hadoop": dirname(jar) };
    const site = await startSite(reader);
    const [server, ash] = [await site.machine("creel.example", mounts), await site.machine("ash", mounts)];
    const [admin, onServer] = [1, 2].map(() => server.terminal({ PATH: "/usr/local/bin" }));
    const onAsh = ash.terminal();
    const install = (clone: string, commands: string) =>
      Promise.all([onServer, onAsh].map((shell) => shell.run(`cd ~/${clone}\n${commands}(exit $?); cd -`)));
    async function start(machine, commands: string, ready: RegExp) {
      const terminal = machine.terminal({ PATH: "/usr/local/bin" });
      await terminal.leave(commands, ready);
      return terminal;
    }

    await install("earlier", await releasedExample("operations.md", "mktemp"));
    const [serve, makeTokens, join] = (await releasedExample("operations.md", "--run-as creel")).split("\n\n");
    const joinWithLicence = `${join.trim()} --resources licence:1`;
    server.write({ "creel.yaml": "queues: { default: {} }", "core-site.xml": properties({}) });
    const oldServer = await start(server, serve, /listening on/);
    const [ana] = /creel_\S+/.exec(await admin.run(makeTokens));
    ash.write({ "agent.token": await admin.run("cat agent.token") });
    const oldAgent = await start(ash, `chmod 600 agent.token\n${joinWithLicence}`, /joined/);
    const work = await startWork(admin.run.bind(admin), onAsh.run.bind(onAsh));
    for (const file of storedFiles) await admin.run(`${curlAs("$BO")} -T note "${file}?op=CREATE"`);
    const readAs = (token: string) =>
      admin.run(storedFiles.map((file) => `${curlAs(token)} "${file}?op=OPEN" || echo refused`).join("\n"));
    const follower = await start(
      server,
      `export ${await admin.run("echo CREEL_SERVER=$CREEL_SERVER CREEL_TOKEN=$BO")}creel logs -f 2`,
      /uploaded/,
    );
    const oldFolder = (await onAsh.run("echo /opt/creel-*")).trim();

    await install("creel", example.installForAll);
    await oldServer.interrupt();
    await onServer.run(example.upgradeStop.replace(/^systemctl.*/, "").replace("creel-server/", "creel/"));
    const copy = "/var/lib/creel-0.1.0-backup";
    expect(await server.terminal({}, "ana").run(`cat ${copy}/state.sqlite || true`)).toContain("Permission denied");
    await oldAgent.interrupt();
    await start(ash, joinWithLicence.replace("--run-as creel", ""), /./);
    const newServer = await start(server, serve, /listening on/);
    await work.expectToGoOn();

    expect(await readAs(ana)).toBe("uploaded\nuploaded\n");
    // Maven has Hadoop's classes, but not its `hadoop` script.
    await admin.run(`hadoop() { java -cp "$HADOOP_CONF_DIR:/opt/hadoop/*" $HADOOP_OPTS org.apache.hadoop.fs.FsShell "\${@:2}"; }
      ${example.upgradeFileStore}`);
    expect([await readAs(ana), await readAs("$BO")]).toEqual(["refused\nrefused\n", "uploaded\nuploaded\n"]);
    await onAsh.run(`rm -r ${oldFolder}`);
    await work.expectToFinish();
    await expect.poll(() => follower.printed).toMatch(/^after$/m);

    await work.asBo("creel kill 3");
    await expect.poll(() => onAsh.run("ls /var/lib/creel/agent/containers")).toBe("");
    await newServer.interrupt();
    expect(await admin.run(`creel restore --data restored ${copy}`)).toContain("restored");
    await onServer.run(`rm -r /var/lib/creel/server; cp -a ${copy} /var/lib/creel/server`);
    await start(server, serve.replace("creel server", "~/earlier/bin/creel.js server"), /listening on/);
    expect(await work.asBo("~/earlier/bin/creel.js logs 1")).toBe("finished\n");
  });
});

test.for(["bookworm", "trixie"])(
  "under the systemd of Debian %s, the changelog upgrades a cluster with tokens, TLS and running work",
  { timeout: 2_400_000 },
  async (release) => {
    const machine = await startVirtualMachine(release, await releaseFolder());
    onTestFinished(machine.close);
    const starts = async () => (await machine.run("journalctl --unit creel-server")).match(/listening on/g)?.length;
    const [onServer, makeToken, onMachine] = (await releasedExample("operations.md", "useradd")).split("\n\n");
    // A link in place of the old release's install, which only copies it, saves the emulator some minutes.
    await machine.run(`ln -s /mnt/earlier/bin/creel.js /usr/local/bin/creel
      cd; ln -s /mnt/earlier/deploy
      openssl req -x509 -newkey ed25519 -nodes -subj /CN=creel.example -keyout key.pem -out cert.pem
      cp cert.pem /etc/site.pem; export NODE_EXTRA_CA_CERTS=/etc/site.pem; systemctl import-environment NODE_EXTRA_CA_CERTS
      ${onServer}`);
    await expect.poll(starts, slowly).toBe(1);
    await machine.run(`${makeToken}\necho 'CREEL_FLAGS=--resources licence:1' > /etc/creel/agent.env\n${onMachine}`);
    const work = await startWork(machine.run, machine.run);

    await machine.run("cd /mnt/creel");
    for (const step of [example.installForAll, example.upgradeStop, example.upgradeAgent, example.upgradeStart])
      await machine.run(step);
    await expect.poll(starts, slowly).toBe(2);
    await work.expectToGoOn();
    await work.expectToFinish();
  },
);
