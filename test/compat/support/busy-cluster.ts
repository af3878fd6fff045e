import { sha256 } from "../../support/caches.ts";
import { box, simulate, startServerWith, until } from "./browser.ts";

const config = `
queues:
  default: {}
  analytics: { guaranteed: 20%, max: { cpus: 48 } }
  analytics.etl: {}
  analytics.reports: { maxRunningApps: 20 }
  research: { guaranteed: 25%, maxPerUser: 60%, preempt: true }
  services: { guaranteed: 20% }
`;

/** Submits without tokens, as that user. */
async function send(user, method, path, body) {
  const request = { body: JSON.stringify(body), headers: { "creel-user": user } };
  const { status, text } = await box.request(method, `/creel/v1${path}`, request);
  if (status !== 200) throw new Error(text);
  return JSON.parse(text);
}

export async function submitAs(user, job) {
  const { id } = await box.api("POST", "/app-ids");
  return (await send(user, "PUT", `/apps/${id}`, { command: "python3 run.py", ...job })).id;
}

/** A cluster with something to show in every view. Returns the addresses of those views, by name. */
export async function startBusyCluster() {
  await startServerWith(config);
  await box.startAgent("login-1", ["--attributes", "rackid:a;role:login"]);
  const node = (n) => ({
    name: `worker-${String(n).padStart(2, "0")}`,
    attributes: { rackid: "abc"[n % 3], role: "worker" },
  });
  await simulate(Array.from({ length: 11 }, (_, n) => node(n + 1)));
  const away = await simulate([node(12)]);
  const [real, simulated] = ["login", "worker"].map((role) => ({ placement: { require: { role } } }));
  const small = { ...real, resources: { cpus: 0.2, mem: 128 } };
  const deploy = (job) => send("platform", "PUT", `/jobs/${job.name}`, job);

  const input = Buffer.from("id,value\n".repeat(9000));
  const { key } = await box.api("PUT", `/cache/${sha256(input)}?name=input.csv&public=true`, input);
  const files = [{ source: `sha256:${key}`, as: "input.csv" }];
  const sweep = await submitAs("research", {
    ...small,
    name: "tune-model",
    queue: "research",
    tags: ["sweep"],
    files,
    retries: 1,
    each: { columns: ["RATE"], rows: [["0.1"], ["0.01"], ["0.001"], ["10"]] },
    command:
      'seq -f "epoch %.0f done" 40\necho $RATE >score.txt\n[ $RATE != 10 ] || { echo "ValueError: the loss is NaN" >&2; exit 1; }',
  });
  const service = { ...small, type: "service", queue: "services", instances: 2, update: { drain: "0s" } };
  const api = {
    ...service,
    name: "api",
    command: "echo listening; exec sleep 3600",
    health: { command: "true", every: "200ms" },
  };
  const { job } = await deploy(api);
  await deploy({ ...service, name: "search", instances: 1, command: "echo 'cannot open the index' >&2; exit 2" });
  await deploy({ name: "nightly-report", command: "true", schedule: { cron: "30 2 * * *" }, ...small });
  await box.api("POST", "/jobs/nightly-report/run");
  await box.api("PUT", "/secrets/DB_PASSWORD", Buffer.from("secret"));
  const work = (cpus, instances, more = {}) => ({
    ...simulated,
    instances,
    resources: { cpus, mem: cpus * 3072 },
    ...more,
  });
  await submitAs("platform", { name: "thumbnails", type: "service", queue: "services", ...work(2, 12) });
  await submitAs("research", { name: "train-ranker", queue: "research", ...work(8, 7) });
  await submitAs("data", { name: "clean-events", queue: "analytics.etl", tags: ["nightly"], ...work(4, 11) });
  const waiting = await submitAs("finance", { name: "monthly-close", queue: "analytics.reports", ...work(8, 2) });
  await until(async () => (await box.api("GET", "/jobs/api")).app.rollout.state).toBe("succeeded");
  await deploy({ ...api, env: { CACHE_SIZE: "512" }, update: { canary: 1, drain: "0s" } });
  await box.finished(sweep);
  await until(async () => (await box.api("GET", "/jobs/search")).app).toBeNull();
  await box.api("POST", "/nodes/worker-03/drain");
  away.stop();

  return {
    overview: "/?seconds=600",
    apps: "/ui/apps",
    "app-failed": `/ui/apps/${sweep}`,
    "app-waiting": `/ui/apps/${waiting}`,
    "app-service": `/ui/apps/${job.appId}`,
    logs: `/ui/apps/${sweep}/logs?file=stdout&search=epoch+3`,
    outputs: `/ui/apps/${sweep}/outputs`,
    files: `/ui/apps/${sweep}/outputs?instance=0`,
    inside: `/ui/apps/${job.appId}/inside`,
    spec: `/ui/apps/${sweep}/spec`,
    jobs: "/ui/jobs",
    "job-service": "/ui/jobs/api",
    "job-failed": "/ui/jobs/search",
    "job-schedule": "/ui/jobs/nightly-report",
    versions: "/ui/jobs/api/versions",
    nodes: "/ui/nodes",
    "node-draining": "/ui/nodes/worker-03",
    "node-away": "/ui/nodes/worker-12",
    queues: "/ui/queues",
    usage: "/ui/usage",
    space: "/ui/space",
    cache: "/ui/cache",
    secrets: "/ui/secrets",
    submit: "/ui/submit",
    deploy: "/ui/submit?as=yaml&to=deploy",
    missing: "/ui/apps/999",
  };
}
