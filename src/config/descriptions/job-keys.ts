/**
 * What each key of job.yaml means, for editors, the OpenAPI document, `--help` and the manual (`npm run docs`), which
 * keeps this order. A flag's help has only the first sentence and the default. `[]` stands for any item of a list.
 */
export const jobKeys = {
  command:
    "The command to run. A string runs in bash, and a list runs as given, with no shell. With an image you may leave it out, and the image's own command runs.",
  name: "The name by which you find the job, which `creel deploy` requires. A deployed job's name has at most 63 characters. Default: the command's first word, or the image's name.",
  type: "A `batch` job runs to its end, and a `service` is kept running. Default: `batch`.",
  instances:
    "How many copies of the command run, or `per-node` for one on each matching node. Only a service may have 0. Default: 1.",
  queue:
    "The queue to run in, as a dotted path. Default: the one that the cluster's `queueRules` choose, or else `default`.",
  priority: "Among your jobs in a queue, the one with the higher priority starts first. Default: 0.",
  timeout:
    "The job fails if it has not ended this long after its first instance was placed. A deployed service takes no timeout.",
  stopTimeout:
    "How long an instance has between SIGTERM and SIGKILL when it is stopped. Default: the cluster's `stopTimeout`, or else `30s`.",
  env: "Environment variables for the command, by name. Values are literal, so `$HOME` is not expanded.",
  secrets:
    "The secrets that the job gets, from those that you have stored with `creel secret set`. A plain name becomes a variable, and a map with `name` and `as` becomes a file.",
  "secrets[].name": "The secret's name.",
  "secrets[].as": "The path of the secret's file in the working folder.",
  workdir:
    "A folder on the node, or in the image, in which the command starts. It must be an absolute path that exists already, and the job's files are then in `$CREEL_FILES`. Default: the instance's own working folder.",
  tags: "Labels by which you can find the job and sum up its usage. They are stored in lower case.",
  notify: "Where Creel sends news of the job, such as a failure.",
  "notify.to": "The name of a webhook under `notifications` in creel.yaml, which is told about the job's failures.",
  "notify.on": "The events that are sent. Default: all but `finished`.",
  image: "The container image to run in, such as `registry.example/team/train:1.4`.",
  imageSecret:
    "The name of your secret that holds the login for the image's registry. Its value is `USER:PASSWORD` or a Docker config.json.",
  mounts: "Folders of the node that the job sees inside its image. Each is `SOURCE[:TARGET][:ro]` or a map.",
  "mounts[].source": "A folder or file on the node. The agent must allow it with `--allow-mount`.",
  "mounts[].target": "Its path inside the image. Default: the same as `source`.",
  "mounts[].readOnly": "Whether the job may only read it. Default: `false`.",

  retries:
    "How many more times a failed instance is tried. An instance that was preempted, or that its node could not start, uses no retry. Default: 0.",
  instanceTimeout: "An attempt that has run this long is stopped, and counts as failed.",
  outputs:
    "The files and folders to keep. An instance that does not make them fails, and `[]` keeps nothing. Default: all that the command makes in its working folder.",
  each: "A CSV, TSV or JSON Lines file, for each row of which one instance runs with the columns as variables. It takes the place of `instances`. A map with `columns` and `rows` gives the table in place, as the HTTP API requires.",
  "each.columns": "The names of the variables.",
  "each.rows": "One list for each instance, with a value for each column.",
  maxRunning: "The most instances that run at once.",
  reuse: "Skip each instance whose inputs equal those of one that has succeeded before.",
  after: "The applications that must succeed before this job starts, by id, number or name.",
  checkpoint:
    "A folder that is saved when an attempt stops, and put back for the next attempt. It lies inside the working folder.",
  schedule: "When the job runs. A job with a schedule is started with `creel deploy`.",
  "schedule.cron": 'When the job runs, as the minute, hour, day, month and weekday of cron, such as "30 2 * * *".',
  "schedule.zone": "The schedule's time zone, such as `Europe/Berlin`. Default: `UTC`.",
  "schedule.overlap":
    "Whether to `skip` a run that falls due while the last one is live, to `queue` it, or to `replace` the last one. Default: `skip`.",

  health:
    "How an instance shows that it is ready and still works. It takes exactly one of `http`, `tcp` and `command`.",
  "health.http":
    "An instance is healthy while a GET of this path on `$PORT0` succeeds. Any status from 200 to 399 is a success.",
  "health.tcp": "An instance is healthy while `$PORT0` accepts a connection.",
  "health.command": "An instance is healthy while this command, run inside it, exits with 0.",
  "health.every": "The time between two checks. Default: `5s`.",
  "health.timeout": "A check that takes longer than this has failed. Default: `2s`.",
  "health.failures": "An instance is replaced after this many failed checks in a row. Default: 3.",
  "health.startWithin": "How long a new instance has to pass its first check. Default: `2m`.",
  update: "How a deploy or a restart replaces the instances.",
  "update.parallel": "How many instances are replaced at once. Default: 1.",
  "update.canary": "How many instances get a new version before the deploy waits for `creel promote`. Default: 0.",
  "update.drain":
    "How long an old instance keeps running after it has stopped getting new connections. Default: `15s` for a service with a port, and otherwise `0s`.",
  expose:
    "A port on the server that forwards connections to `$PORT0` of the ready instances. It must be among the cluster's `exposePorts`, and the service must be started with `creel deploy`.",

  resources: "What each instance gets.",
  "resources.cpus":
    "The CPUs of each instance, such as 4 or 0.5. An instance may use idle CPU beyond that, unless the cluster has `hardCpuLimits`. Default: 1.",
  "resources.mem":
    "The memory of each instance, such as `2G`. An instance that uses more is stopped. The least is `4M`. Default: `512M`.",
  "resources.disk": "An instance is stopped when its own files take more space than this, such as `20G`.",
  "resources.gpus": "The number of GPUs for each instance. `$CUDA_VISIBLE_DEVICES` names them. Default: 0.",
  "resources.ports":
    "The number of free ports for each instance, which it finds in `$PORT0`, `$PORT1` and so on. Default: 0.",
  "resources.custom": "How much each instance needs of other resources that nodes declare, such as `{ licence: 1 }`.",

  files: "The files and folders that are put in each instance's working folder. Each is a source or a map.",
  "files[].source":
    "Where the file comes from: a local path, a URL, `sha256:HEX` for an entry of the cache, or `output:ID` for another job's outputs.",
  "files[].as":
    "Its path in the working folder, which `sha256:` and `output:` sources must have. Default: the last part of the source.",
  "files[].unpack": "Unpack this zip or tar archive, compressed or not, into a folder. Default: `false`.",
  "files[].sha256": "The checksum that the file must have, as 64 hexadecimal digits.",

  placement: "Which nodes the instances may use.",
  "placement.require":
    "Attributes that a node must have, such as `{ disk: ssd, rack: [r1, r2] }`, where a list means any of its values. Every node has the attributes `rack` and `node`.",
  "placement.allow":
    "Lets the job also use the nodes that are reserved for these attributes, such as `{ lifecycle: spot }`.",
  "placement.minimums":
    "The percent of the instances, rounded up, that must run on nodes with some attribute, such as `{ lifecycle: { on-demand: 70 } }`. One attribute's percents add up to at most 100.",
  "placement.spread": "Keeps the instances evenly spread over racks, nodes or the values of an attribute.",
  "placement.spread.by": "What to spread over: `rack`, `node` or the name of an attribute.",
  "placement.spread.strict":
    "Makes an instance wait when the only free place would make the spread uneven. Default: `false`.",
  "placement.maxPerNode":
    "The most instances on one node. Give a `per-node` service 1 to make a deploy stop the old instance before it starts the new one.",
  "placement.gang":
    "Start all instances together or not at all. One failure stops them all, and a retry starts them all again. Only a batch job can be a gang.",
  "placement.leader": "End the gang when instance 0 ends.",
};
