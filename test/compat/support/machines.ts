import { createHash } from "node:crypto";
import { chmodSync, mkdirSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { expect, onTestFinished } from "vitest";
import { newSandbox } from "../../support/processes.ts";
import { selfSigned } from "../../support/self-signed.ts";
import { TestPostgres } from "./postgres.js";
import { newNamespace, startRelay } from "./root.ts";
import { startS3 } from "./s3.ts";

const names = ["hub", "oak", "pine", "ash", "birch", "laptop"];
const smallAgent = ["--resources", "cpus:3;mem:4096", "--run-as", "nobody"];
const addressOf = (name: string) => `192.0.2.${names.indexOf(name) + 1}`;
/** Not below /tmp, which a sandboxed container has to itself. */
const installedAt = (folder: string) =>
  `/srv/${createHash("sha256").update(folder).digest("hex").slice(0, 8)}-${basename(folder)}`;

/**
 * A cluster with tokens on: the server oak, the agents ash and birch, and ana's laptop. Each has its own network and host
 * name, and sees only its own folder of the sandbox.
 *
 * `installed` are folders that every machine has, at `installedAt`; the tests' cache is closed to the jobs' account.
 * `standby` adds the server pine, PostgreSQL and S3. `agentFlags` replace those that give the agents their size and account.
 * `settings` is the text of creel.yaml.
 */
export async function startMachines({
  installed = [] as string[],
  standby = false,
  tls = false,
  agentFlags = smallAgent,
  agentEnv = (_installedAt: typeof installedAt) => ({}),
  settings = "",
} = {}) {
  const hub = await newNamespace("net");
  hub.sh(`ip link set lo up; ip link add hub up type bridge; ip address add ${addressOf("hub")}/24 dev hub`);
  const shared = standby ? await startStorage(hub) : { flags: [], env: {} };
  const box = newSandbox();
  chmodSync(box.dir, 0o755);
  const hosts = box.write("hosts", `127.0.0.1 localhost\n${names.map((n) => `${addressOf(n)} ${n}\n`).join("")}`);
  const serverNames = standby ? ["oak", "pine"] : ["oak"];
  const trust = tls ? certify(box, serverNames) : undefined;
  const urlOf = (name: string) => `${tls ? "https" : "http"}://${name}:8088`;

  async function newMachine(name: string) {
    const machine = await newNamespace("net", "mount", "uts");
    const [home, view] = [box.path(name), box.path(`${name}-view`)];
    for (const folder of [home, view]) mkdirSync(folder, { recursive: true });
    if (trust) box.write(`${name}/trusted.pem`, trust);
    hub.sh(`ip link add ${name} type veth peer name eth0 netns ${machine.pid}; ip link set ${name} master hub up`);
    const mounts = [[home, name], ...installed.map((folder) => [folder, installedAt(folder)])];
    machine.sh(`ip link set lo up; ip link set eth0 up; ip address add ${addressOf(name)}/24 dev eth0
      hostname ${name}; mount --bind '${hosts}' /etc/hosts
      mount -t tmpfs -o mode=755 installed /srv
      mount -t tmpfs -o mode=755 view '${view}'; cd '${view}'
      ${mounts.map(([from, to]) => `mkdir -p '${to}'; mount --bind '${from}' '${to}'`).join("\n")}
      mount --rbind '${view}' '${box.dir}'`);
    const env = {
      CREEL_SERVER: serverNames.map(urlOf).join(),
      XDG_STATE_HOME: home,
      TMPDIR: home,
      ...(trust && { NODE_EXTRA_CA_CERTS: `${home}/trusted.pem`, CURL_CA_BUNDLE: `${home}/trusted.pem` }),
    };
    // Linux shares the CPUs among sessions, and each container has one. In the test's own, the daemons would starve.
    const session = ["setpriv", "--pdeathsig=KILL", "setsid"];
    return { home, prefix: [...machine.prefix, ...session, "env", `--chdir=${home}`], env };
  }

  /** Started again, it is on the same machine with the same data. */
  async function startDaemon(name: string, args: string[], env: object, ready: RegExp) {
    const machine = await newMachine(name);
    const daemon = {
      prefix: machine.prefix,
      process: undefined,
      async start() {
        const options = { prefix: machine.prefix, env: { ...machine.env, ...env } };
        daemon.process = box.start([...args, "--data", machine.home], options);
        await daemon.process.printed(ready);
      },
    };
    await daemon.start();
    return daemon;
  }

  /** Waits until that server leads, and sends the sandbox's own requests to it. */
  async function follow(name: string) {
    box.url = urlOf(name);
    box.connection = { socketPath: box.path(`${name}.socket`), ca: trust };
    await expect.poll(async () => (await box.request("GET", "/readyz")).status).toBe(200);
  }

  const daemons = {};
  for (const name of serverNames) {
    const flags = ["--host", "0.0.0.0", "--auth", "token", ...shared.flags];
    if (settings) flags.push("--config", box.write(`${name}/creel.yaml`, settings));
    if (standby || tls) flags.push("--advertise", name);
    if (tls) flags.push("--tls-cert", "cert.pem", "--tls-key", "key.pem");
    else flags.push("--plain-http");
    daemons[name] = await startDaemon(name, ["server", ...flags], shared.env, /listening on/);
    await startRelay(hub.prefix, box.path(`${name}.socket`), addressOf(name));
  }
  await follow("oak");
  box.token = readFileSync(box.path("oak/admin.token"), "utf8").trim();
  const tokens = [box.token];
  async function tokenFor(user: string, role: string) {
    const { token } = await box.api("POST", "/tokens", { user, role });
    tokens.push(token);
    return token;
  }
  const startAgent = async (name: string) => {
    const args = ["agent", ...agentFlags];
    daemons[name] = await startDaemon(
      name,
      args,
      { ...agentEnv(installedAt), CREEL_TOKEN: await tokenFor(name, "agent") },
      /joined/,
    );
  };
  await Promise.all(["ash", "birch"].map(startAgent));

  const laptop = await newMachine("laptop");
  /** With a folder of their own on the laptop. */
  async function clientOf(user: string) {
    const home = box.path("laptop", user);
    mkdirSync(home);
    const env = { ...laptop.env, CREEL_TOKEN: await tokenFor(user, "user") };
    return { user, home, prefix: [...laptop.prefix, "env", `--chdir=${home}`], env };
  }
  return { box, hub, client: await clientOf("ana"), clientOf, tokens, daemons, follow, installedAt };
}

async function startStorage({ prefix }) {
  const place = { host: addressOf("hub"), prefix };
  const postgres = await TestPostgres.start(place);
  onTestFinished(() => postgres.close());
  const s3 = await startS3(place);
  onTestFinished(() => s3.close());
  return { flags: ["--blobs", "s3://creel/blobs"], env: { ...s3.env, CREEL_DATABASE: await postgres.newDatabase() } };
}

/** Gives each server a certificate, and returns them all. Java is not told of them: Creel has to see to that. */
function certify(box, serverNames: string[]) {
  const certificates = serverNames.map((name) => {
    const { cert, key } = selfSigned(addressOf(name), name);
    box.write(`${name}/key.pem`, key);
    box.write(`${name}/cert.pem`, cert);
    return cert;
  });
  return certificates.join("");
}
