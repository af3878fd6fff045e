import { chmodSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { onTestFinished } from "vitest";
import { newSandbox } from "../../../support/processes.ts";
import { TestPostgres } from "../postgres.js";
import { newNamespace } from "../root.ts";
import { startS3 } from "../s3.ts";

const serverNames = ["alder", "beech", "cherry"];
/** One for each way in which a root agent runs jobs. */
const agents = {
  dogwood: { separation: "uid+sandbox", flags: ["--sandbox", "on"] },
  elm: { separation: "sandbox", flags: ["--sandbox", "on", "--run-as", "nobody"] },
  fir: { separation: "none", flags: ["--sandbox", "off", "--run-as", "nobody"] },
};
export const agentNames = Object.keys(agents);
export const separations = Object.fromEntries(agentNames.map((name) => [name, agents[name].separation]));
const front = (n: number) => `192.0.2.${n}`;
const back = (n: number) => `198.51.100.${n}`;

/** Each trigger runs as its transaction commits, and so while that holds its locks. */
const witness = `
  create table witness (n bigserial, kind text, sender text, epoch bigint, at bigint);
  grant all on witness, witness_n_seq to creel;
  create function witness() returns trigger language plpgsql as $$ begin
    if tg_argv[0] = 'commit' and current_setting('witness.seen', true) = 'yes' then return null; end if;
    perform set_config('witness.seen', 'yes', true);
    insert into witness (kind, sender, epoch, at)
      select tg_argv[0], host(inet_client_addr()), epoch, extract(epoch from clock_timestamp()) * 1000 from cluster;
    return null;
  end $$;
  create constraint trigger takeover after update of epoch on cluster initially deferred
    for each row execute function witness('takeover');
  do $$ declare name text; begin
    for name in select tablename from pg_tables where schemaname = 'public' and tablename not in ('witness', 'lease', 'servers', 'key_requests', 'cluster', 'blob_store') loop
      execute format('create constraint trigger witness after insert or update or delete on %I initially deferred
        for each row execute function witness(''commit'')', name);
    end loop;
  end $$`;

/**
 * Three servers and three agents, each on a machine of its own, with Creel's defaults. The bridge `front` joins them all
 * and S3, and `back` the servers and PostgreSQL. Off a bridge, packets vanish and neither end is told.
 */
export async function buildSite() {
  const hub = await newNamespace("net");
  hub.sh(`ip link set lo up; ip link add front up type bridge; ip link add back up type bridge
    ip address add ${front(1)}/24 dev front; ip address add ${back(1)}/24 dev back`);
  const postgres = await TestPostgres.start({ host: back(1), prefix: hub.prefix });
  onTestFinished(() => postgres.close());
  const s3 = await startS3({ host: front(1), prefix: hub.prefix });
  onTestFinished(() => s3.close());
  const box = newSandbox();
  chmodSync(box.dir, 0o755);
  // Jobs know it as /srv/journal, because a sandbox has a /tmp of its own.
  const journal = box.write("srv/journal", "");
  chmodSync(journal, 0o666);
  const database = await postgres.newDatabase();

  async function newMachine(name: string, addresses: Record<string, string>) {
    const machine = await newNamespace("net", "mount");
    machine.sh(`mount --bind '${dirname(journal)}' /srv`);
    for (const [bridge, address] of Object.entries(addresses)) {
      hub.sh(`ip link add ${name}-${bridge} type veth peer name ${bridge} netns ${machine.pid}
        ip link set ${name}-${bridge} master ${bridge} up`);
      machine.sh(`ip link set lo up; ip link set ${bridge} up; ip address add ${address}/24 dev ${bridge}`);
    }
    // Linux shares the CPUs among sessions, and each container has one. In the test's own, the daemons would starve.
    return { prefix: [...machine.prefix, "setpriv", "--pdeathsig=KILL", "setsid"] };
  }

  const servers = {};
  const processes = [];
  for (const [n, name] of serverNames.entries()) {
    const { prefix } = await newMachine(name, { front: front(n + 11), back: back(n + 11) });
    const flags = ["--host", front(n + 11), "--data", box.path(name), "--auth", "token", "--blobs", "s3://creel/drill"];
    servers[name] = {
      url: `http://${front(n + 11)}:8088`,
      sender: back(n + 11),
      async start() {
        this.process = box.start(["server", "--plain-http", ...flags], {
          prefix,
          env: { ...s3.env, CREEL_DATABASE: database },
        });
        processes.push([name, this.process]);
        await this.process.printed(/listening on/);
      },
    };
  }
  // The first start makes the tables for the triggers. The rest then race for the lease, in sight of them.
  await servers.alder.start();
  await servers.alder.process.kill("SIGTERM");
  await postgres.query(witness, database);
  await Promise.all(serverNames.map((name) => servers[name].start()));
  box.url = serverNames.map((name) => servers[name].url).join();
  box.token = readFileSync(box.path("alder/admin.token"), "utf8").trim();

  const { stdout: token } = await box.creel(["token", "create", "--agent"], hub);
  const startAgent = async (name: string, n: number) => {
    const { prefix } = await newMachine(name, { front: front(n + 21) });
    const flags = ["--advertise", front(n + 21), ...agents[name].flags];
    processes.push([name, await box.startAgent(name, flags, { prefix, env: { CREEL_TOKEN: token } })]);
  };
  await Promise.all(agentNames.map(startAgent));

  return {
    box,
    hub,
    postgres,
    servers,
    unplug: (name: string, bridge: string) => hub.sh(`ip link set ${name}-${bridge} nomaster`),
    plugIn: (name: string, bridge: string) => hub.sh(`ip link set ${name}-${bridge} master ${bridge}`),
    /** All that the daemons have printed, in the order of time. */
    logs: () =>
      processes
        .flatMap(([name, { stderr }]) =>
          stderr
            .trimEnd()
            .split("\n")
            .map((line) => `${line} [${name}]`),
        )
        .sort(),
    /** What the jobs themselves have written down. */
    journaled: () =>
      readFileSync(journal, "utf8")
        .trim()
        .split("\n")
        .map((line) => {
          const [kind, workload, id, node] = line.split(" ");
          return { kind, workload, id, node };
        }),
    async witnessed() {
      const rows = await postgres.query("select * from witness order by n", database);
      const nameOf = (sender) => serverNames.find((name) => servers[name].sender === sender);
      return rows.map(({ kind, sender, epoch, at }) => ({ kind, server: nameOf(sender), epoch: +epoch, at: +at }));
    },
  };
}
