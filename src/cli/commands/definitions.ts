import { type Command, Option } from "commander";
import { appStates } from "../../model/application.ts";
import { groupings } from "../../model/usage-report.ts";
import { addConnectionFlags, addJobFlags, addLocalFlags, connectionHeading, repeated, wholeNumber } from "./flags.ts";

// Each command loads its code only when it runs, so that none pays for another's libraries.
const apps = () => import("./apps.ts");
const waiting = () => import("./explain.ts");
const deploys = () => import("../deploy/commands.ts");
const jobs = () => import("./jobs.ts");
const cluster = () => import("./cluster.ts");
const cache = () => import("./cache.ts");
const secrets = () => import("./secrets.ts");
const tokens = () => import("./tokens.ts");

const idHelp = "An application's id, the number at the end of that id, or its name.";

function define(parent: Command, name: string, description: string, ...examples: string[]): Command {
  const heading = examples.length > 1 ? "Examples:" : "Example:";
  return parent
    .command(name)
    .description(description)
    .addHelpText("after", ["", heading, ...examples.map((example) => `  creel ${example}`)].join("\n"));
}

const remote: typeof define = (...definition) =>
  addConnectionFlags(define(...definition)).addOption(
    new Option("--as <user>", "Act for this user, if `proxyUsers` in creel.yaml lets you.").helpGroup(
      connectionHeading,
    ),
  );
const reading: typeof define = (...definition) => remote(...definition).option("--json", "Print JSON.");

export function addClientCommands(program: Command): void {
  addJobCommands(program);
  addNamedJobCommands(program);
  addClusterCommands(program);
  addCacheCommands(program);
  addSpaceCommands(program);
  addSecretCommands(program);
  addTokenCommands(program);
  reading(
    program,
    "env",
    'Point Hadoop\'s programs, Spark and Flink at this cluster. It writes a client configuration, with your credentials, and prints the `export` lines that select it. Run it as `eval "$(creel env)"`.',
    "env",
  )
    .option("--dir <dir>", "Where to write the configuration. Default: a folder under `$XDG_STATE_HOME/creel-env`.")
    .option("--from <dir>", "Keep the settings of this Hadoop configuration, such as /etc/hadoop/conf.")
    .addOption(new Option("--spark-jars <dir>").hideHelp())
    .action(async (flags) =>
      flags.sparkJars === undefined
        ? (await import("../env/env.ts")).env(flags)
        : (await import("../env/spark-jars.ts")).storeSparkJars(flags),
    );
}

function addJobCommands(program: Command): void {
  const run = reading(
    program,
    "run",
    "Run a job, show its output, and exit with its code.",
    "run -f job.yaml",
    "run --local -- echo hello",
    "run -n 4 --mem 2G --upload count.py -- bash -c 'python3 count.py $CREEL_INDEX'",
  )
    .option("-d, --detach", "Print the application's id and return, leaving the job running.")
    .option("-q, --quiet", "Print only the job's output and failures.")
    .addOption(
      new Option(
        "--out <dir>",
        "Copy the job's outputs here when it ends. With `--local`, they go to a new folder by default.",
      ).conflicts("detach"),
    );
  addJobFlags(addLocalFlags(run), ["canary", "expose", "cron", "zone", "overlap"]).action(async (words, flags) =>
    (await import("../run/run.ts")).run(words, flags),
  );

  reading(program, "ls", "List applications, the newest first.", "ls --state waiting,running --user ana")
    .addOption(
      new Option("--state <states>", "List only those in this state, or in several with commas.")
        .choices(appStates)
        .argParser(repeated),
    )
    .option("--user <user>", "List only this user's.")
    .option("--queue <queue>", "List only those in this queue or below it.")
    .option("--name <name>", "List only those with this name.")
    .option("--tag <tag>", "List only those with this tag.")
    .option("--since <when>", "List only those submitted since then, such as `2h`, `yesterday` or `2025-03-14`.")
    .option("--limit <count>", "The most applications to list.", wholeNumber(1), 100)
    .action(async (flags) => (await apps()).ls(flags));

  reading(program, "status", "Show an application and its containers.", "status 12")
    .argument("<id>", idHelp)
    .option("--all", "List every container. Otherwise, above 50, the live and the failed ones are picked.")
    .action(async (id, flags) => (await apps()).status(id, flags));

  reading(
    program,
    "logs",
    "Print an application's output. It shows the latest attempt of each instance. If a part of a log is missing, it says so, and exits with 1 unless the cause is rotation.",
    "logs -f 12",
    "logs 12 --instance 3 --file stderr --tail 20",
  )
    .argument("<id>", idHelp)
    .option("-f, --follow", "Keep printing, through later attempts, until the application ends.")
    .option(
      "-i, --instance <index>",
      "Print only this instance's output, with no prefix. The first is 0.",
      wholeNumber(0),
    )
    .option("--attempt <number>", "Print this attempt. The first is 1.", wholeNumber(1))
    .option("--task <id>", "Print only this task of a Mesos framework.")
    .option("--file <name>", "Print only this log: `stdout`, `stderr`, or a file that the job wrote in `$LOG_DIRS`.")
    .option("--tail <lines>", "Start this many lines before the end of each log.", wholeNumber(0))
    .addOption(
      new Option("--list", "List the log files and their sizes instead.").conflicts(["follow", "file", "tail"]),
    )
    .action(async (id, flags) => (await import("../logs/logs.ts")).logs(id, flags));

  reading(
    program,
    "rerun",
    "Run an application's job again. It shows the output and exits as `creel run` does.",
    "rerun 12 --failed",
  )
    .argument("<id>", idHelp)
    .option("--failed", "Run only the instances that did not succeed. The others keep their outputs.")
    .option("-d, --detach", "Print the application's id and return, leaving the job running.")
    .option("-q, --quiet", "Print only the job's output and failures.")
    .addOption(new Option("--out <dir>", "Copy the job's outputs here when it ends.").conflicts("detach"))
    .action(async (id, flags) => (await import("../run/run.ts")).rerun(id, flags));

  reading(program, "get", "Fetch the files that a batch job has made.", "get 12 results", "get 12 -i 3 --list")
    .argument("<id>", idHelp)
    .argument(
      "[dir]",
      "Where the files go. With several instances, each gets a folder there, named by its index. Default: the current folder.",
    )
    .option("-i, --instance <index>", "Fetch only this instance's files. The first is 0.", wholeNumber(0))
    .option("--list", "List the files instead.")
    .option("--overwrite", "Replace local files that differ.")
    .action(async (id, folder, flags) => (await import("./outputs.ts")).get(id, folder, flags));

  remote(
    program,
    "exec",
    "Run a command or a shell inside a running job. It exits with that command's code.",
    "exec 12",
    "exec 12 -i 3 -- ps aux",
  )
    .argument("<id>", `${idHelp} A container's id works too.`)
    .argument("[command...]", "The program and its arguments, after `--`. Default: a shell.")
    .option(
      "-i, --instance <index>",
      "Enter this instance. Default: the running one with the lowest index.",
      wholeNumber(0),
    )
    .option("--task <id>", "Enter this task of a Mesos framework.")
    .option("-T, --no-tty", "Use pipes, even in a terminal.")
    .action(async (id, command, flags) => (await import("./exec.ts")).exec(id, command, flags));

  reading(
    program,
    "wait",
    "Wait until applications have ended. It exits with 0 if all have succeeded, and otherwise as `creel run` would for the first one named that has not. Ctrl-C leaves them running.",
    "wait 12 13",
    "wait train",
  )
    .argument("<id...>", idHelp)
    .option("-q, --quiet", "Print only failures.")
    .action(async (ids, flags) => (await import("./wait.ts")).wait(ids, flags));

  reading(
    program,
    "spec",
    "Print an application's job.yaml. The file is rebuilt from what the server has stored, so it includes the job's flags, lacks your comments, and names uploaded files by their `sha256:` keys. Only the owner and admins may read it.",
    "spec 12 > job.yaml",
  )
    .argument("<id>", idHelp)
    .action(async (id, flags) => (await import("./spec.ts")).spec(id, flags));

  reading(
    program,
    "kill",
    "Kill applications, and wait until they have ended. One that has ended already is no error.",
    "kill 12 13",
  )
    .argument("<id...>", idHelp)
    .action(async (ids, flags) => (await apps()).kill(ids, flags));

  reading(program, "scale", "Set a service's number of instances.", "scale 12 5")
    .argument("<id>", idHelp)
    .argument("<instances>", "The new number.", wholeNumber(0))
    .action(async (id, instances, flags) => (await apps()).scale(id, instances, flags));

  reading(program, "why", "Say why an application waits, and whether waiting can help.", "why 12")
    .argument("<id>", idHelp)
    .action(async (id, flags) => (await waiting()).why(id, flags));

  addJobFlags(
    addLocalFlags(
      reading(
        program,
        "plan",
        "Say where a job would run, or what a deploy would change. It runs and uploads nothing.",
        "plan -f job.yaml -n 20",
      ),
    ),
  ).action(async (words, flags) => (await waiting()).plan(words, flags));
}

function addNamedJobCommands(program: Command): void {
  const nameHelp = "The name of a deployed job, as `creel jobs` lists it.";
  const rolling: typeof define = (...definition) =>
    reading(...definition)
      .option("-d, --detach", "Return at once, without waiting for the result.")
      .option("-q, --quiet", "Print no progress.");

  const deploy = rolling(
    program,
    "deploy",
    "Create or update a service or a scheduled job. For a service it waits until the new version runs, and for a schedule it prints the next times.",
    "deploy -f job.yaml",
    "deploy --name nightly --cron '30 2 * * *' --zone Europe/Berlin --upload report.py -- python3 report.py",
  );
  addJobFlags(deploy, ["after", "reuse"]).action(async (words, flags) => (await deploys()).deploy(words, flags));

  rolling(program, "rollback", "Call off a deploy, or go back to an earlier version.", "rollback web", "rollback web 3")
    .argument("<job>", nameHelp)
    .argument("[version]", "The version to go back to. Default: the one that was deployed before.", wholeNumber(1))
    .action(async (name, version, flags) => (await deploys()).rollback(name, version, flags));

  rolling(program, "promote", "Let a deploy go on from its canaries to all instances.", "promote web")
    .argument("<job>", nameHelp)
    .action(async (name, flags) => (await deploys()).promote(name, flags));

  rolling(program, "restart", "Replace a service's instances, as a deploy would.", "restart web", "restart 12 -i 0")
    .argument("<job|id>", idHelp)
    .option("-i, --instance <index>", "Replace only this instance. The first is 0.", wholeNumber(0))
    .action(async (id, flags) => (await deploys()).restart(id, flags));

  const parent = reading(
    program,
    "jobs",
    "List the deployed jobs, or show or change one.",
    "jobs",
    "jobs web",
    "jobs web 3 --diff",
  )
    .argument("[job]", "Show this job, with its versions and its instances or runs.")
    .argument("[version]", "Print the job.yaml of this version.", wholeNumber(1))
    .option("--user <user>", "List only this user's jobs.")
    .option(
      "--diff [version]",
      "Print how the version differs from this one. Default: the one before it.",
      wholeNumber(1),
    )
    .option("--all", "List every instance or run, even above 20.")
    .action(async (name, version, flags) => (await jobs()).jobs(name, version, flags));
  for (const [action, description] of [
    ["run", "Start a run of a scheduled job now, and print its id."],
    ["pause", "Pause a schedule. A run that has started goes on."],
    ["resume", "Resume a paused schedule."],
    ["rm", "Remove a job with its versions. A service is killed, and a scheduled run that has started goes on."],
  ] as const) {
    reading(parent, action, description, `jobs ${action} nightly`)
      .argument("<job>", nameHelp)
      .action(async (name, _, command) => (await jobs())[action](name, command.optsWithGlobals()));
  }
}

function addClusterCommands(program: Command): void {
  const nodes = reading(
    program,
    "nodes",
    "List the nodes, or drain, freeze or remove one.",
    "nodes",
    "nodes drain ash",
  ).action(async (flags) => (await cluster()).nodes(flags));
  for (const [action, description] of [
    [
      "drain",
      "Empty a node. Its services move elsewhere, its batch work finishes, and it gets no new work. The command does not wait for that.",
    ],
    ["freeze", "Give a node no new work, and leave what runs there."],
    ["activate", "Let a drained or frozen node take work again."],
  ] as const) {
    reading(nodes, action, description, `nodes ${action} ash`)
      .argument("<name>", "The node's name.")
      .action(async (name, _, command) => (await cluster()).changeNode(action, name, command.optsWithGlobals()));
  }

  reading(nodes, "remove", "Forget a node whose machine is gone for good.", "nodes remove ash")
    .argument("<name>", "The node's name.")
    .option("--force", "Give up its containers now, without waiting until the node counts as lost.")
    .action(async (name, _, command) => (await cluster()).removeNode(name, command.optsWithGlobals()));

  reading(program, "queues", "List the queues, with their use and limits.", "queues", "queues --users")
    .option("--users", "Also show what each user holds now, and their recent share.")
    .action(async (flags) => (await import("./queues.ts")).queues(flags));

  reading(
    program,
    "usage",
    "Report who has used how much CPU, memory and GPU. It also names the jobs that ask for far more than they use.",
    "usage",
    "usage --since 2025-03-01 --until 2025-04-01 --by queue --csv",
  )
    .option(
      "--since <when>",
      "The start of the period, such as `7d` or `2025-03-01`. Default: the start of this month.",
    )
    .option("--until <when>", "The end of the period, which is itself left out. Default: now.")
    .addOption(new Option("--by <what>", "What to sum by, if not by user.").choices(groupings))
    .option("--user <user>", "Count only this user's work.")
    .option("--queue <queue>", "Count only the work in this queue and below it.")
    .option("--tag <tag>", "Count only the work with this tag.")
    .addOption(new Option("--csv", "Print CSV, for a spreadsheet.").conflicts("json"))
    .action(async (flags) => (await import("./usage.ts")).usage(flags));

  const config = define(
    program,
    "config",
    "Check or reload creel.yaml, or make one from Hadoop's files.",
    "config check creel.yaml",
  );
  define(config, "check", "Check a creel.yaml. This needs no server.", "config check creel.yaml")
    .argument("<file>", "The creel.yaml to check.")
    .option("--json", "Print JSON.")
    .action(async (file, flags) => (await cluster()).checkConfig(file, flags));
  reading(
    config,
    "reload",
    "Make the server read its `--config` file again. If the file is refused, nothing changes.",
    "config reload",
  ).action(async (flags) => (await cluster()).reloadConfig(flags));
  define(
    config,
    "import",
    "Print the creel.yaml for a Hadoop configuration. It also lists the settings that it leaves out.",
    "config import /etc/hadoop/conf > creel.yaml",
  )
    .argument("<dir>", "The folder with yarn-site.xml, and capacity-scheduler.xml or fair-scheduler.xml.")
    .option(
      "--cluster <size>",
      "The size of all nodes together, such as `'cpus:64;mem:256G'`, for the limits that depend on it.",
    )
    .option(
      "--groups <file>",
      "A file that says who is in which group. It holds the output of `getent passwd` and `getent group`, or of `hdfs groups`.",
    )
    .option("--json", "Print JSON.")
    .action(async (folder, flags) => (await import("./import.ts")).importConfig(folder, flags));
}

function addCacheCommands(program: Command): void {
  const parent = define(program, "cache", "Fill, list and clean the server's cache of job files.", "cache ls");
  const entryHelp = "An entry's SHA-256, or a local file or folder with the same content.";
  reading(parent, "put", "Upload a file unless the cluster has it, and print its key.", "cache put env.tar.gz --public")
    .argument("<file>", "A local file, or a folder, which is stored as a tar archive.")
    .option("--public", "Let every user use and read it.")
    .option("--name <name>", "The file's name in the path of a new entry. Default: its own.")
    .option("--app <id>", "Hold the entry for this application, as `creel cache use` does.")
    .action(async (file, flags) => (await cache()).put(file, flags));
  reading(parent, "ls", "Show the cache's totals, and the entries that you may see.", "cache ls").action(
    async (flags) => (await cache()).ls(flags),
  );
  reading(
    parent,
    "use",
    "Hold an entry for an application, and print its path. The entry stays until it is released or the application ends. If the cache lacks it, the command exits with 1.",
    "cache use 12 env.tar.gz",
  )
    .argument("<id>", idHelp)
    .argument("<key|file>", entryHelp)
    .action(async (id, entry, flags) => (await cache()).use(id, entry, flags));
  reading(parent, "release", "Stop holding an entry for an application.", "cache release 12 env.tar.gz")
    .argument("<id>", idHelp)
    .argument("<key|file>", entryHelp)
    .action(async (id, entry, flags) => (await cache()).release(id, entry, flags));
  reading(
    parent,
    "clean",
    "Remove the stale entries that no application holds. With tokens, only an admin may.",
    "cache clean --all",
  )
    .option("--all", "Also remove those that are not stale yet.")
    .option("--mine", "Remove only your own, stale or not. Any user may do this.")
    .action(async (flags) => (await cache()).clean(flags));
}

function addSpaceCommands(program: Command): void {
  reading(program, "space", "Show what you store on the server, and how much more fits.", "space").action(
    async (flags) => (await import("./space.ts")).space(flags),
  );
  const outputs = define(program, "outputs", "Remove the files that batch jobs have made.", "outputs rm 12");
  reading(outputs, "rm", "Remove the outputs of applications that have ended.", "outputs rm 12 13")
    .argument("<id...>", idHelp)
    .action(async (ids, flags) => (await import("./outputs.ts")).rm(ids, flags));
}

function addSecretCommands(program: Command): void {
  const secret = define(program, "secret", "Set, list and remove the secrets that your jobs use.", "secret ls");
  const nameHelp = "The secret's name, which has letters, digits and `_`.";
  reading(secret, "set", "Set a secret to what stdin holds.", "secret set DB_PASSWORD")
    .argument("<name>", nameHelp)
    .action(async (name, flags) => (await secrets()).set(name, flags));
  reading(secret, "ls", "List your secrets, without their values.", "secret ls").action(async (flags) =>
    (await secrets()).ls(flags),
  );
  reading(secret, "rm", "Remove a secret.", "secret rm DB_PASSWORD")
    .argument("<name>", nameHelp)
    .action(async (name, flags) => (await secrets()).rm(name, flags));
}

function addTokenCommands(program: Command): void {
  const token = define(
    program,
    "token",
    "Create, list and revoke the tokens of users and agents.",
    "token create --user ana",
  );
  reading(
    token,
    "create",
    "Make a token and print it.",
    "token create --user ana",
    "token create --agent > agent.token",
  )
    .option("--user <name>", "The user whose token it is. With `--agent`, this is only a label.")
    .addOption(new Option("--admin", "Make an admin's token, which may change anything.").conflicts("agent"))
    .option("--agent", "Make an agent's token, which can only join nodes to the cluster.")
    .option("--expires <duration>", "How long it lasts, such as `90d`. Default: until it is revoked.")
    .action(async (flags) => (await tokens()).create(flags));
  reading(token, "ls", "List the tokens, without their secrets.", "token ls").action(async (flags) =>
    (await tokens()).ls(flags),
  );
  reading(token, "revoke", "Revoke a token.", "token revoke 3f9c01ab77de")
    .argument("<id>", "The token's id, as `creel token ls` lists it.")
    .action(async (id, flags) => (await tokens()).revoke(id, flags));
}
