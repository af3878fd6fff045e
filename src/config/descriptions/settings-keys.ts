/**
 * What each key of creel.yaml means, for editors and the manual (`npm run docs`), which keeps this order. `[]` stands for
 * any item of a list, and `*` for a name that the user chooses.
 */
export const settingsKeys = {
  nodeTimeout:
    "How long a node may be silent before it counts as lost, and its work is started elsewhere. Default: `2m`.",
  rackAttribute: "The attribute of a node that names its rack. Default: `rackid`.",
  defaultRack: "The rack of a node that lacks that attribute. Default: `DEFAULT`.",
  reservedAttributes:
    "Attributes that set nodes aside, such as `{ lifecycle: [spot] }`. A node that has one of these values takes only the jobs that `require` or `allow` it.",
  stopTimeout:
    "How long a container has between SIGTERM and SIGKILL when it is stopped, unless its job says otherwise. Default: `30s`, and `4s` for YARN and Mesos.",
  hardCpuLimits: "Keeps every container from using idle CPU beyond the `cpus` that it asked for. Default: `false`.",
  minimumAllocation: "The least that a YARN container gets.",
  "minimumAllocation.mem":
    "A YARN container that asks for less memory gets this much. With 0, each gets what it asks for. Default: `1G`, or less if nodes have less than that for each CPU.",
  userIds:
    "The range from which each new user gets a uid on the nodes. It starts at 1000 or above, and must leave out 65534 and 65535. Default: `70000-99999`.",
  exposePorts: "The range of the server's ports that services may take with `expose`. Default: `8000-8079`.",
  groups:
    'Groups of users, such as `{ data: [ana, bo] }`. Any list of users, and any other group, can then include `"@data"`.',
  proxyUsers: 'The users who may act for others, each with a list of those others, such as `{ livy: ["@data"] }`.',
  hdfs: "For each name in `hdfs://` URLs, the web addresses of its NameNodes, such as `{ corp: [http://nn1.example:9870] }`.",
  notifications: "The webhooks that jobs may name in `notify`, each under a name of your choice.",
  "notifications.*.url": "The webhook's address. Creel never shows or logs it.",
  "notifications.*.format":
    "The form of the message. Default: `google-chat` or `teams` for an address of those services, and otherwise `json`.",

  maxLogSize:
    "The most log output that is kept of one container. At this size a service's logs rotate, and any other container is stopped. Default: `10G`.",
  maxOutputSize: "The most that is kept of one batch instance's outputs. Default: `5G`.",
  retention: "How long things are kept after an application has ended.",
  "retention.apps": "How long the record of an application is kept. Default: `90d`.",
  "retention.logs": "How long its logs are kept. Default: `14d`.",
  "retention.outputs": "How long its outputs are kept. Default: `30d`.",
  cache: "The server's cache of the files that jobs have uploaded.",
  "cache.maxSize":
    "The most that the cache holds, apart from a further tenth that is reserved for users who hold little. Default: `20G`.",
  "cache.staleAfter": "How long an entry that no application holds is kept after its last use. Default: `7d`.",
  fileStore: "The file store, which Hadoop's programs use in place of HDFS.",
  "fileStore.maxPerUser": "The most that one user's files may take. Default: no quota.",

  queues:
    "The queues, each under its dotted path. The cluster has exactly these and their parents, so list `default` if you want to keep it. Default: only the queue `default`.",
  "queues.*.weight":
    "The queue's share beside its siblings. When both have work waiting, a queue of weight 2 gets twice as much as one of weight 1. Default: 1.",
  "queues.*.guaranteed":
    "What the queue gets before other queues are served. It is a percent of every resource, or a map such as `{ cpus: 8, mem: 25%, gpus: 2, custom: { licence: 1 } }`.",
  "queues.*.max": "The most that the queue may hold, in the same forms as `guaranteed`. Default: its parent's maximum.",
  "queues.*.maxPerUser":
    "The most that one user may hold in the queue, in the same forms as `guaranteed`. A percent is of this queue's maximum.",
  "queues.*.preempt":
    "Lets the queue stop other queues' containers when it has less than its guarantee. It or a queue above it must have `guaranteed`. Default: `false`.",
  "queues.*.maxRunningApps": "How many applications may run in the queue at once. With 0, it is closed to new work.",
  "queues.*.maxRunningAppsPerUser": "How many of one user's applications may run in the queue at once.",
  "queues.*.maxPriority":
    "The highest priority that a job may have. With this key, priorities also count between different users' jobs.",
  "queues.*.maxTimeout": "The longest `timeout` that a job may have. A job that gives none gets this one.",
  "queues.*.submit":
    'The users who may submit to the queue. A user must also be on the list of every queue above it. Default: `["*"]`, which is everyone.',
  "queues.*.admins":
    "The users who may read the logs of any application in the queue or below it, kill it, move it and change its priority.",
  "queues.*.masterShare":
    "The percent of the queue's maximum that YARN's ApplicationMasters may hold, although one may always start. Only a queue with no children takes it.",
  preemptAfter: "How long work waits in a queue with `preempt` before containers are stopped for it. Default: `15s`.",

  queueRules: "Rules that choose a queue for new work. The first rule that matches counts.",
  "queueRules[].queue": "The queue to which the work goes. It must have no queues below it.",
  "queueRules[].users": "The users whose work the rule is for. Default: everyone.",
  "queueRules[].when":
    "Which work the rule is for: `unnamed` work names no queue, `unknown` work names one that does not exist or has queues below it, and `named` work names a usable one, which the rule then overrides. Default: `[unnamed, unknown]`.",

  pools:
    "Pools of agents in Kubernetes pods, which Creel makes as work needs them. A pool's name has up to 40 small letters, digits and `-`.",
  "pools.*.size":
    "What each pod offers to jobs. It has `cpus` and `mem`, and may have `gpus` and `custom`, as under a job's `resources`.",
  "pools.*.template":
    "A Kubernetes pod template, with `spec` and optionally `metadata`. Its first container runs the agent, so that image's entry point must be `creel`.",
  "pools.*.max": "The most pods at one time. A pod that is terminating counts for up to a minute.",
  "pools.*.min": "How many pods are kept even without work. Default: 0.",
  "pools.*.idleTimeout": "How long any further pod is kept without work. Default: `5m`.",
  "pools.*.attributes":
    "The attributes of each pod's node, beside the built-in `pool`. Its rack is its zone, unless these name another.",
  "pools.*.runAs":
    "One account in the image, other than root, that runs all users' jobs. Keeping the users apart then needs a privileged pod. Default: a uid for each user.",
  kubernetes: "Where the pools' pods are made. Once there are pools, a reload cannot change these keys.",
  "kubernetes.kubeconfig":
    "The path of a kubeconfig, relative to creel.yaml. Without it the server must run in a pod, and uses that pod's service account.",
  "kubernetes.context": "The context of the kubeconfig to use. Default: its current one.",
  "kubernetes.namespace": "The namespace of the pods. Default: that of the context, or of the server's own pod.",
};
