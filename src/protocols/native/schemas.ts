import { z } from "zod";
import { appStates } from "../../model/application.ts";
import { exitCauses } from "../../model/container.ts";
import { separations } from "../../model/node.ts";
import { rolloutStates } from "../../model/rollout.ts";
import { filterNames, queueLimits, waitReasons } from "../../model/views.ts";

/** What Creel's own API answers. Members may be added; none is removed or changes its meaning. */

const time = z.iso.datetime().describe("UTC, with milliseconds.");
const count = z.int().nonnegative();

export const resources = z.object({
  cpus: z.number(),
  mem: count.describe("MiB."),
  gpus: count,
  ports: count,
  custom: z.record(z.string(), count),
});

const image = z
  .object({ name: z.string(), digest: z.string().nullable().describe("Null until the tag has been looked up.") })
  .nullable();

export const rollout = z.object({
  number: count.describe("Counts the application's deploys and restarts from 1. A higher one has superseded this."),
  kind: z.enum(["deploy", "restart"]),
  version: count,
  fallback: count.nullable().describe("The version to which a deploy that fails goes back."),
  state: z.enum(rolloutStates).describe("`failed` when there was no version to go back to, or it was a restart."),
  replaced: count,
  toReplace: count.describe("With `replaced`, it starts again at a rollback."),
  message: z.string().describe("Why it has gone back or failed, or what else its owner should know."),
  failedContainerId: z.string().nullable().describe("The instance whose failure has ended it."),
  startedAt: time,
  finishedAt: time.nullable(),
});

export const app = z.object({
  id: z.string(),
  name: z.string(),
  user: z.string(),
  queue: z.string(),
  type: z.enum(["batch", "service", "yarn", "mesos"]),
  state: z.enum(appStates).describe("`waiting` while it has no container; `stopping` while its last ones end."),
  idle: z.boolean().describe("A service with 0 instances, which is `waiting` but wants no container."),
  reason: z
    .enum([
      ...waitReasons,
      "completed",
      "instanceFailed",
      "dependencyFailed",
      "timeout",
      "killed",
      "rejected",
      "reportedByMaster",
      "abandoned",
      "deployFailed",
      "restored",
    ])
    .nullable()
    .describe("Why an instance waits, or why the application ends. Null when all that it wants is running."),
  diagnostics: z.string().describe("The same for people. The wording may change."),
  exitCode: z.int().nullable().describe("0 on success; else the first failed instance's, or 124 for a timeout."),
  priority: z.int(),
  tags: z.array(z.string()),
  resources: resources.describe("Of each instance."),
  raisedMem: z
    .object({ from: count, to: count })
    .nullable()
    .describe("The latest of its requests that minimumAllocation has raised, in MiB."),
  instances: z.object({ total: count, waiting: count, running: count, succeeded: count, failed: count }),
  perNode: z.boolean().describe("It has an instance on each node, and so cannot be scaled."),
  failedInstance: count.nullable().describe("The first that has failed for good; of a service, the latest to fail."),
  ready: count.describe("The containers that are ready, and have not left the rotation."),
  job: z.string().nullable().describe("The named job to which it belongs."),
  version: count.describe(
    "That job's version, and otherwise 1. During a deploy it is the old one until all are replaced.",
  ),
  rollout: rollout.nullable().describe("A service's latest deploy or restart."),
  reused: count.describe("The instances among `succeeded` that did so in an earlier application."),
  containers: count.describe("How many it has had, ended ones included."),
  image: image.describe("Its own, or that of the latest container which its AM or framework has run in one."),
  hasOutputs: z.boolean().describe("Whether any instance has stored some."),
  missingFiles: z.string().nullable().describe("What the first instance that could not keep a file says of that."),
  after: z.array(z.string()).describe("The applications that have to succeed before it starts."),
  pulls: z
    .array(
      z.object({
        node: z.string(),
        image: z.string(),
        doneBytes: count,
        totalBytes: count,
        problem: z.string().optional().describe("A fault that the node is waiting out."),
      }),
    )
    .describe("Up to 10 of the nodes that are pulling an image for it. The bytes are of the layers that each lacks."),
  usage: z.object({ cpuSeconds: z.number(), memSeconds: z.number() }).describe("Reserved CPUs and MiB, times seconds."),
  submittedAt: time,
  startedAt: time.nullable(),
  finishedAt: time.nullable(),
  deadline: time.nullable(),
  url: z
    .string()
    .nullable()
    .describe("Its own web page while it has one, and after its end any history page that its AM has named."),
  revision: count.describe("Rises with every change."),
});

export const appPage = z.object({
  apps: z.array(app).describe("The newest first."),
  next: z.string().nullable().describe("Pass as `cursor` for the next page."),
});

export const container = z.object({
  id: z.string(),
  number: count.describe("Counts the application's containers from 1."),
  index: count.describe("Its instance, from 0."),
  attempt: count,
  task: z.object({ id: z.string(), name: z.string() }).nullable().describe("As its Mesos framework launched it."),
  image,
  node: z.string(),
  host: z.string(),
  rack: z.string(),
  resources,
  ports: z.array(count),
  gpus: z.array(count),
  state: z
    .enum(["granted", "starting", "running", "stopping", "ended"])
    .describe("`granted` until its YARN master starts it."),
  version: count.describe("Of its application's named job, and otherwise 1."),
  health: z
    .enum(["starting", "ready", "leaving", "unhealthy"])
    .nullable()
    .describe(
      "For a service's instance, or another with a health check. `unhealthy` when it was ready and its latest check has failed, or it was stopped for its checks. Null after any other end.",
    ),
  healthProblem: z.string().nullable().describe("Why its latest health check has failed."),
  placedAt: time,
  startedAt: time.nullable(),
  filesSeconds: z.number().nullable().describe("The time spent on its files before it started."),
  finishedAt: time.nullable(),
  exit: z
    .object({
      cause: z.enum(exitCauses),
      code: z.int().nullable().describe("128 plus the signal when one ended it. Null when it never ran, or was lost."),
      message: z.string(),
      peakMem: count.nullable().describe("MiB. Null when it was not measured."),
      missingOutput: z.string().nullable().describe("What its logs lack, and why. Null when they are whole."),
      missingFiles: z.string().nullable().describe("Which of the files that it made were not kept, and why."),
    })
    .nullable(),
});

export const logGaps = {
  start: count.describe("The offset of the first byte that is kept. It is above 0 once a service's log has rotated."),
  missing: z.string().nullable().describe("Why the file lacks other bytes, or may. Null when it lacks none."),
};

export const logFile = z.object({ name: z.string(), size: count.describe("The offset of its end."), ...logGaps });

export const explanation = z.object({
  reason: z.enum(waitReasons),
  message: z.string(),
  waitingHelps: z.boolean().describe("False when the job, its queue or the set of nodes has to change."),
  nodes: count.describe("All that are not lost."),
  filters: z
    .array(z.object({ filter: z.enum(filterNames), detail: z.string(), nodes: count }))
    .describe("Each node counts once, under the first filter that refused it."),
});

export const why = z.object({ app, waiting: explanation.nullable().describe("Null when no instance waits.") });

export const plan = z.object({
  queue: z.string(),
  instances: count,
  reused: count.describe("Those of them that would not run, since they have succeeded before."),
  placements: z
    .array(z.object({ node: z.string(), rack: z.string(), instances: count }))
    .describe("What would start now."),
  waiting: explanation.nullable().describe("Why the rest would wait."),
});

export const node = z.object({
  name: z.string(),
  id: z.string(),
  host: z.string(),
  state: z.enum(["active", "frozen", "draining", "drained", "unhealthy", "disconnected", "lost"]),
  mode: z
    .enum(["active", "frozen", "draining"])
    .describe("As an admin has set it. It holds while the node is away too."),
  lossPaused: z.boolean().describe("It is silent past nodeTimeout, and is not given up because most nodes are silent."),
  problem: z.string().nullable().describe("What its agent says is wrong, such as a nearly full disk."),
  takenPorts: z.array(count).describe("Ports of its ranges that other programs use, and that no job is given."),
  shuffleApps: z
    .array(z.string())
    .describe("The live applications that have shuffle data here. A drain waits for them."),
  rack: z.string(),
  attributes: z.record(z.string(), z.string()).describe("All but the rack attribute, as written."),
  capacity: resources,
  used: resources,
  free: resources,
  containers: count,
  isolation: z.enum(["cgroup-v2", "cgroup-v1", "polling"]),
  separation: z.enum(separations).describe("What keeps one user's containers from another's."),
  images: z.object({
    problem: z.string().nullable().describe("Why it runs no images. Null when it does."),
    mounts: z.array(z.object({ path: z.string(), readOnly: z.boolean() })).describe("What jobs in images may mount."),
    registries: z.array(z.string()).describe("Those that it pulls from. Empty for any."),
    hasGpus: z.boolean().describe("Whether a job in an image can have its GPUs."),
  }),
  version: z.string(),
  lastHeardAt: time,
  lastHeardIsExact: z
    .boolean()
    .describe("False when it fell silent before a server's start, which `lastHeardAt` then is."),
});

const quota = resources.omit({ ports: true });

export const queue = z.object({
  name: z.string().describe("Its dotted path. Parents come before their children, and include them in every figure."),
  leaf: z.boolean(),
  weight: z.number(),
  preempt: z.boolean(),
  submit: z.array(z.string()).nullable().describe("Null when it has no list of its own."),
  admins: z.array(z.string()).describe("Those of the queues above it count too."),
  guaranteed: quota,
  max: quota,
  used: resources,
  wanted: resources.describe("What its waiting instances ask for."),
  share: z.number().describe("Its dominant share of the cluster, from 0 to 1."),
  runningApps: count,
  waitingApps: count.describe("Without those that are `idle`."),
  limitsReached: z
    .array(z.object({ limit: z.enum(queueLimits), apps: count }))
    .describe("Its own limits that keep work waiting, with the number of applications that each holds back."),
  maxPerUser: quota.nullable().describe("Null when it has no such limit of its own, as for the next two."),
  maxRunningApps: count.nullable(),
  maxRunningAppsPerUser: count.nullable(),
  maxPriority: z.int().nullable().describe("The lowest of its own and those of the queues above, as for the next."),
  maxTimeoutSeconds: z.number().nullable(),
  users: z
    .array(
      z.object({
        user: z.string(),
        used: resources,
        wanted: resources,
        recentShare: z
          .number()
          .describe("The part of the queue's maximum that the user has held of late, from 0 to 1."),
        runningApps: count,
        waitingApps: count,
      }),
    )
    .describe("Those with a live application in it, by name. Only a leaf has any."),
});

export const queueList = z.object({
  queues: z.array(queue),
  capacity: quota.describe("Of the nodes that are not lost."),
});

export const cacheEntry = z.object({
  key: z.string().describe("The SHA-256 of its bytes."),
  path: z.string().describe("In the file store."),
  size: count,
  public: z.boolean(),
  createdAt: time,
  lastUsedAt: time,
  references: z.array(z.object({ app: z.string(), user: z.string() })),
});

export const cachePage = z.object({
  totals: z
    .object({
      entries: count,
      bytesHeld: count,
      maxBytes: count,
      hits: count,
      misses: count,
      releases: count,
      bytesSaved: count,
    })
    .describe("Of the whole cache, since the cluster was founded."),
  hidden: z.object({ entries: count, bytes: count }).describe("The part of the totals that you may not see."),
  entries: z.array(cacheEntry).describe("By key."),
  next: z.string().nullable().describe("Pass as `cursor` for the next page."),
});

export const token = z.object({
  id: z.string(),
  user: z.string(),
  role: z.enum(["user", "admin", "agent"]),
  createdAt: time,
  expiresAt: time.nullable().describe("Null for a token that lasts until it is revoked."),
});

export const newToken = token.extend({ token: z.string().describe("The secret. It is shown only this once.") });

export const error = z.object({ error: z.object({ code: z.string(), message: z.string() }) });

const hadoopToken = z.object({ identifier: z.base64(), password: z.base64() });

export const hadoopAccess = z.object({
  user: z.string(),
  isProxyUser: z.boolean().describe("Whether `proxyUsers` lets the caller act for others."),
  servers: z.array(
    z.object({ host: z.string(), secure: z.boolean(), httpPort: count, proxyPort: count, rpcPorts: z.array(count) }),
  ),
  tokens: z
    .object({ rpc: hadoopToken, store: hadoopToken })
    .nullable()
    .describe("They act as the caller for as long as its token lasts. Null when the server needs none."),
  keyStore: z
    .string()
    .nullable()
    .describe(
      "A JKS file in base64, with the TLS key that the user's Spark and Flink ask for. Whoever acts for another user gets its own. Null without tokens.",
    ),
  customResources: z.array(z.string()).describe("The names of those that a node has, or that a pool could add."),
});
