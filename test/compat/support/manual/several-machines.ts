import { dirname } from "node:path";
import { expect } from "vitest";
import { installFromCondaForge, unpackFromDebian } from "../install.js";
import { postgresPrograms } from "../postgres.js";
import { example, inline } from "./examples.ts";
import type { Machine, Reader } from "./machine.ts";
import { awsKeys, startSite } from "./site.ts";

const paragraphs = (text: string) => text.split("\n\n");
const listening = /listening on/;

/** Root's terminal on a machine where root has installed Creel. */
async function installForAll(reader: Reader, machine: Machine, env = {}) {
  const shell = machine.terminal(env, "root");
  await shell.run(`cd ~${reader.account}/creel\n${example.installForAll}(exit $?); cd -`);
  return shell;
}

/** The cluster of the guide, with the agent ash. Returns ana's variables too. */
export async function startSeveralMachines(reader: Reader, { mounts = {}, isSelfSigned = false } = {}) {
  const site = await startSite(reader);
  const [server, ash] = [await site.machine("creel.example", mounts), await site.machine("ash")];
  const admin = server.terminal();
  if (isSelfSigned) await admin.run(example.selfSigned);
  server.write({ "creel.yaml": example.settings });
  await server.terminal().leave(example.startServer, listening);
  await admin.run(example.makeTokens);
  const files = {};
  for (const file of ["cert.pem", "agent.token", "ana.token"]) files[file] = await admin.run(`cat ${file}`);

  ash.write(files);
  const trust = /^export .*/m.exec(example.selfSigned)[0];
  await (await installForAll(reader, ash)).leave(`${trust}\n${example.startAgent}`, /joined/);
  const ana = { CREEL_SERVER: "https://creel.example:8088", CREEL_TOKEN: files["ana.token"].trim() };
  return { site, server, admin, ana, files, trust };
}

const s3Variables = example.s3
  .replace("…", awsKeys.id)
  .replace("…", awsKeys.secret)
  .replace(/^creel .*/m, "");
const databaseVariable = /^export CREEL_DATABASE=.*/m.exec(example.postgres)[0];
const typedTwice = "PASSWORD\nPASSWORD\n";

async function installBackupTools() {
  const mounts = { "/opt/tools": dirname(await installFromCondaForge("backup", ["rclone"])) };
  return { mounts, PATH: `${postgresPrograms()}:/opt/tools/bin` };
}

/** Leaves an ended job, with its log on the server, and a file in the file store. */
async function makeHistory(machine: Machine) {
  const agent = machine.terminal();
  await agent.leave("creel agent --data agent", /joined/);
  const shell = machine.terminal();
  await shell.run(`creel run -- echo before; curl -fL -T cert.pem "${storedFile}?op=CREATE&user.name=ana"`);
  await expect.poll(() => shell.run("ls agent/agent/containers")).toBe("");
  await agent.interrupt();
}
const storedFile = "http://127.0.0.1:8088/webhdfs/v1/tmp/kept";

async function expectHistory(machine: Machine) {
  const shell = machine.terminal();
  expect(await shell.run("creel logs 1")).toBe("before\n");
  expect(await shell.run(`curl -sfL "${storedFile}?op=OPEN"`)).toContain("BEGIN CERTIFICATE");
}

/** Each follows some examples that need other machines. */
export const onSeveralMachines = {
  async "tokens, TLS, queues, a drain and Prometheus"(reader: Reader) {
    const mounts = { "/opt/prometheus": await unpackFromDebian("prometheus") };
    const { site, server, admin, files, trust } = await startSeveralMachines(reader, { mounts, isSelfSigned: true });
    const laptop = await site.machine("laptop");
    laptop.write(files);
    const ana = laptop.terminal();
    expect(await ana.run(`${trust}\n${example.runAsUser}`)).toMatch(/^ash +active +r1 .*uid\+sandbox.*^ash$/ms);
    expect(await admin.run(example.twoUsers)).toMatch(/^uid=42001\(ana\).*user bo may not read the logs/ms);

    server.write({ "creel.yaml": example.teamQueues });
    expect(await admin.run(example.applyQueues)).toMatch(/^production /m);
    expect(await admin.run(example.drainNode)).toMatch(/^ash +drained .*ash is active/ms);
    expect(await ana.run("creel run -q --queue production -- id -un")).toBe("ana\n");

    await admin.run(example.scrapeToken);
    server.write({ "prometheus.yml": `global: { scrape_interval: 1s }\n${example.scrapeConfig}` });
    await server
      .terminal()
      .leave("/opt/prometheus/prometheus --config.file prometheus.yml --storage.tsdb.path data", /is ready/);
    const ask = async (query: string) =>
      JSON.parse(await admin.run(`curl -sf 127.0.0.1:9090/api/v1/query --data-urlencode 'query=${query}'`)).data.result;
    for (const alert of example.alerts.trim().split("\n")) {
      await expect.poll(() => ask(alert.replace(/ > .*/, ""))).not.toEqual([]);
      expect(await ask(alert)).toBeInstanceOf(Array);
    }
  },

  async "PostgreSQL alone, and S3 alone"(reader: Reader) {
    const site = await startSite(reader);
    const [administrator] = await Promise.all([site.startPostgres(), site.startS3()]);
    const [first, second] = [await site.machine("creel1.example"), await site.machine("creel2.example")];
    await first.terminal(administrator).leave(example.postgres, listening, typedTwice);
    await second.terminal().leave(example.s3.replace("…", awsKeys.id).replace("…", awsKeys.secret), listening);
    for (const machine of [first, second]) {
      await makeHistory(machine);
      await expectHistory(machine);
    }
    expect(await first.terminal().run("ls ~/.local/state/creel/server")).not.toContain("state.sqlite");
    expect(await second.terminal().run("ls ~/.local/state/creel/server")).not.toContain("blobs");
  },

  async "standby servers"(reader: Reader) {
    const site = await startSite(reader);
    const [administrator] = await Promise.all([site.startPostgres(), site.startS3()]);
    const [first, second] = [await site.machine("creel1.example"), await site.machine("creel2.example")];
    await first.terminal(administrator).run(/^createuser.*/m.exec(example.postgres)[0], typedTwice);
    const [serve, addresses] = paragraphs(example.standby);
    const leader = first.terminal();
    for (const machine of [first, second]) machine.write({ "creel.yaml": example.settings });
    await leader.leave(`${databaseVariable}\n${s3Variables}\n${serve}`, listening);
    await second
      .terminal()
      .leave(`${databaseVariable}\n${s3Variables}\n${serve.replace("creel1", "creel2")}`, listening);

    const shell = first.terminal();
    await shell.run(`${addresses}export CREEL_TOKEN=$(cat ~/.local/state/creel/admin.token)`);
    const ash = await site.machine("ash");
    const CREEL_TOKEN = (await shell.run("creel token create --agent 2>/dev/null")).trim();
    const agent = await installForAll(reader, ash, { CREEL_TOKEN });
    await agent.leave(`${addresses}creel agent --data /var/lib/creel --run-as creel`, /joined/);
    expect(await shell.run("creel run -q -- echo first")).toBe("first\n");
    await leader.interrupt();
    expect(await shell.run("creel run -q -- echo second; creel logs 1")).toMatch(/second\nfirst\n$/);
  },

  async "a backup of a folder, a move to PostgreSQL and S3, and a backup of those"(reader: Reader) {
    const site = await startSite(reader);
    const [administrator, , tools] = await Promise.all([site.startPostgres(), site.startS3(), installBackupTools()]);
    const machine = await site.machine("creel.example", tools.mounts);
    const remote = { TYPE: "s3", PROVIDER: "Minio", ENV_AUTH: "true", ENDPOINT: "https://s3.example:9000" };
    const rclone = Object.entries(remote).map(([key, value]) => [`RCLONE_CONFIG_S3_${key}`, value]);
    const env = { ...Object.fromEntries(rclone), ...administrator, PATH: tools.PATH };
    const shell = machine.terminal(env);
    async function whileServing(commands: string, check: () => Promise<unknown>) {
      const server = machine.terminal();
      await server.leave(commands, listening);
      await check();
      await server.interrupt();
    }

    await whileServing("creel server --data /var/lib/creel", async () => {
      await makeHistory(machine);
      await shell.run(example.backUpFolder);
    });
    await shell.run(`rm -r /var/lib/creel/*\n${example.restoreFolder}`);
    await whileServing("creel server --data /var/lib/creel", () => expectHistory(machine));

    await shell.run(/^createuser.*/m.exec(example.postgres)[0], typedTwice);
    await shell.run(inline("docs/reference/backup.md", "export PGSSLROOTCERT"));
    await whileServing(s3Variables + example.copy, async () => {
      await expectHistory(machine);
      await shell.run(`${s3Variables}${databaseVariable}\nBACKUP=$PWD/s3 BLOBS=bucket/creel\n${example.backUpS3}`);
    });
    await shell.run(`dropdb creel; createdb --owner creel creel; BLOBS=bucket/restored\n${example.restoreS3}`);
    const restored = `${s3Variables}${databaseVariable}\ncreel server --blobs s3://bucket/restored`;
    await whileServing(restored, () => expectHistory(machine));
  },
};
