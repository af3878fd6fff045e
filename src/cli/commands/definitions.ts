import { type Command, Option } from "commander";
import { appStates } from "../../model/application.ts";
import { groupings } from "../../model/usage-report.ts";
import { addConnectionFlags, addJobFlags, addLocalFlags, repeated, wholeNumber } from "./flags.ts";

// Each command loads its code only when it runs, so that none pays for another's libraries.
const apps = () => import("./apps.ts");
const waiting = () => import("./explain.ts");
const deploys = () => import("../deploy/commands.ts");
const jobs = () => import("./jobs.ts");
const cluster = () => import("./cluster.ts");
const cache = () => import("./cache.ts");
const secrets = () => import("./secrets.ts");
const tokens = () => import("./tokens.ts");

const idHelp = "an application's id, its last number, or a name, for your newest of that name or a named job's";

function define(parent: Command, name: string, description: string, ...examples: string[]): Command {
  const heading = examples.length > 1 ? "Examples:" : "Example:";
  return parent
    .command(name)
    .description(description)
    .addHelpText("after", ["", heading, ...examples.map((example) => `  creel ${example}`)].join("\n"));
}

const remote: typeof define = (...definition) =>
  addConnectionFlags(define(...definition)).option("--as <user>", "act for this user, if proxyUsers allows it");
const reading: typeof define = (...definition) => remote(...definition).option("--json", "print JSON");

export function addClientCommands(program: Command): void {
  addJobCommands(program);
  addNamedJobCommands(program);
  addClusterCommands(program);
  addCacheCommands(program);
  addSpaceCommands(program);
  addSecretCommands(program);
  addTokenCommands(program);
  reading(program, "env", "write a Hadoop client configuration, and print its `export` lines for eval", "env")
    .option("--dir <dir>", "where to write it (default: a folder under $XDG_STATE_HOME/creel-env)")
    .option("--from <dir>", "keep the settings of this Hadoop configuration, such as /etc/hadoop/conf")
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
    "run a job, show its output, and exit with its code",
    "run -f job.yaml",
    "run --local -- echo hello",
    "run -n 4 --mem 2G --upload count.py -- bash -c 'python3 count.py $CREEL_INDEX'",
  )
    .option("-d, --detach", "print the id and leave the job running")
    .option("-q, --quiet", "print only the job's output and failures")
    .addOption(
      new Option("--out <dir>", "copy its outputs here at the end (with --local, default: a new folder)").conflicts(
        "detach",
      ),
    );
  addJobFlags(addLocalFlags(run), ["canary", "expose", "cron", "zone", "overlap"]).action(async (words, flags) =>
    (await import("../run/run.ts")).run(words, flags),
  );

  reading(program, "ls", "list applications, the newest first", "ls --state waiting,running --user ana")
    .addOption(
      new Option("--state <states>", "only those in this state; several with commas")
        .choices(appStates)
        .argParser(repeated),
    )
    .option("--user <user>", "only this user's")
    .option("--queue <queue>", "only those in this queue, or below it")
    .option("--name <name>", "only those with this name")
    .option("--tag <tag>", "only those with this tag")
    .option("--since <when>", "only those submitted since then, such as 2h, 7d, yesterday or 2025-03-14")
    .option("--limit <count>", "the most to list", wholeNumber(1), 100)
    .action(async (flags) => (await apps()).ls(flags));

  reading(program, "status", "show an application and its containers", "status 12")
    .argument("<id>", idHelp)
    .option("--all", "list every container of a large application")
    .action(async (id, flags) => (await apps()).status(id, flags));

  reading(
    program,
    "logs",
    "print an application's output",
    "logs -f 12",
    "logs 12 --instance 3 --file stderr --tail 20",
  )
    .argument("<id>", idHelp)
    .option("-f, --follow", "go on until the application ends")
    .option("-i, --instance <index>", "only this instance, from 0", wholeNumber(0))
    .option("--attempt <number>", "this attempt, from 1 (default: the latest)", wholeNumber(1))
    .option("--task <id>", "only this task of a Mesos framework")
    .option("--file <name>", "only this log file, on stdout (default: stdout and stderr, each to its own)")
    .option("--tail <lines>", "start this many lines before the end of each file", wholeNumber(0))
    .addOption(new Option("--list", "list the log files instead").conflicts(["follow", "file", "tail"]))
    .action(async (id, flags) => (await import("../logs/logs.ts")).logs(id, flags));

  reading(program, "rerun", "submit an application's job again, and follow it as run does", "rerun 12 --failed")
    .argument("<id>", idHelp)
    .option("--failed", "run only the instances that did not succeed; the others keep their outputs")
    .option("-d, --detach", "print the id and leave the job running")
    .option("-q, --quiet", "print only the job's output and failures")
    .addOption(new Option("--out <dir>", "copy its outputs here at the end").conflicts("detach"))
    .action(async (id, flags) => (await import("../run/run.ts")).rerun(id, flags));

  reading(program, "get", "fetch the files that a batch job has made", "get 12 results", "get 12 -i 3 --list")
    .argument("<id>", idHelp)
    .argument("[dir]", "where they go, each instance's below its index if there are several (default: here)")
    .option("-i, --instance <index>", "only this instance, from 0", wholeNumber(0))
    .option("--list", "list them instead")
    .option("--overwrite", "replace files that differ")
    .action(async (id, folder, flags) => (await import("./outputs.ts")).get(id, folder, flags));

  remote(
    program,
    "exec",
    "run a command or a shell inside a running job, and exit with its code",
    "exec 12",
    "exec 12 -i 3 -- ps aux",
  )
    .argument("<id>", `${idHelp}; or a container's id`)
    .argument("[command...]", "the program and its arguments, after -- (default: a shell)")
    .option("-i, --instance <index>", "this instance, from 0 (default: the lowest that runs)", wholeNumber(0))
    .option("--task <id>", "this task of a Mesos framework")
    .option("-T, --no-tty", "use pipes, even in a terminal")
    .action(async (id, command, flags) => (await import("./exec.ts")).exec(id, command, flags));

  reading(program, "wait", "wait until applications have ended, and exit as `run` does", "wait 12 13", "wait train")
    .argument("<id...>", idHelp)
    .option("-q, --quiet", "print only failures")
    .action(async (ids, flags) => (await import("./wait.ts")).wait(ids, flags));

  reading(program, "spec", "print an application's job.yaml", "spec 12 > job.yaml")
    .argument("<id>", idHelp)
    .action(async (id, flags) => (await import("./spec.ts")).spec(id, flags));

  reading(program, "kill", "kill applications, and wait until they have ended", "kill 12 13")
    .argument("<id...>", idHelp)
    .action(async (ids, flags) => (await apps()).kill(ids, flags));

  reading(program, "scale", "set a service's number of instances", "scale 12 5")
    .argument("<id>", idHelp)
    .argument("<instances>", "the new number", wholeNumber(0))
    .action(async (id, instances, flags) => (await apps()).scale(id, instances, flags));

  reading(program, "why", "say why an application waits", "why 12")
    .argument("<id>", idHelp)
    .action(async (id, flags) => (await waiting()).why(id, flags));

  addJobFlags(
    addLocalFlags(
      reading(program, "plan", "say where a job would land, or what a deploy would change", "plan -f job.yaml -n 20"),
    ),
  ).action(async (words, flags) => (await waiting()).plan(words, flags));
}

function addNamedJobCommands(program: Command): void {
  const nameHelp = "a named job, from `creel jobs`";
  const rolling: typeof define = (...definition) =>
    reading(...definition)
      .option("-d, --detach", "do not wait for the result")
      .option("-q, --quiet", "print no progress");

  const deploy = rolling(
    program,
    "deploy",
    "create or update a named service or scheduled job, and wait until it runs",
    "deploy -f job.yaml",
    "deploy --name nightly --cron '30 2 * * *' --zone Europe/Berlin --upload report.py -- python3 report.py",
  );
  addJobFlags(deploy, ["after", "reuse"]).action(async (words, flags) => (await deploys()).deploy(words, flags));

  rolling(program, "rollback", "call off a deploy, or go back to an earlier version", "rollback web", "rollback web 3")
    .argument("<job>", nameHelp)
    .argument("[version]", "default: the last one that was deployed before", wholeNumber(1))
    .action(async (name, version, flags) => (await deploys()).rollback(name, version, flags));

  rolling(program, "promote", "let a deploy go on from its canaries", "promote web")
    .argument("<job>", nameHelp)
    .action(async (name, flags) => (await deploys()).promote(name, flags));

  rolling(program, "restart", "replace a service's instances, as a deploy would", "restart web", "restart 12 -i 0")
    .argument("<job|id>", idHelp)
    .option("-i, --instance <index>", "only this instance, from 0", wholeNumber(0))
    .action(async (id, flags) => (await deploys()).restart(id, flags));

  const parent = reading(
    program,
    "jobs",
    "list the named jobs, or show or change one",
    "jobs",
    "jobs web",
    "jobs web 3 --diff",
  )
    .argument("[job]", "show this one, with its versions and its instances or runs")
    .argument("[version]", "print this version's job.yaml", wholeNumber(1))
    .option("--user <user>", "list only this user's")
    .option("--diff [version]", "print how the version differs from this one (default: the one before)", wholeNumber(1))
    .option("--all", "list every instance or run")
    .action(async (name, version, flags) => (await jobs()).jobs(name, version, flags));
  for (const [action, description] of [
    ["run", "start a run of a scheduled job now, and print its id"],
    ["pause", "stop a schedule; a run that is live goes on"],
    ["resume", "start a schedule again"],
    ["rm", "remove a job with its versions; a service is killed, and a run goes on"],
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
    "list the nodes, change one's mode, or remove one",
    "nodes",
    "nodes drain ash",
  ).action(async (flags) => (await cluster()).nodes(flags));
  for (const [action, description] of [
    ["drain", "move a node's services elsewhere, let its batch work finish, and give it no more"],
    ["freeze", "give a node no new work, and leave what it has"],
    ["activate", "let a drained or frozen node take work again"],
  ] as const) {
    reading(nodes, action, description, `nodes ${action} ash`)
      .argument("<name>", "the node's name")
      .action(async (name, _, command) => (await cluster()).changeNode(action, name, command.optsWithGlobals()));
  }

  reading(nodes, "remove", "forget a node whose machine is gone for good", "nodes remove ash")
    .argument("<name>", "the node's name")
    .option("--force", "give up the containers that it still has, without waiting until it is lost")
    .action(async (name, _, command) => (await cluster()).removeNode(name, command.optsWithGlobals()));

  reading(program, "queues", "list the queues, with their use and limits", "queues", "queues --users")
    .option("--users", "show what each user holds now, and has held of late")
    .action(async (flags) => (await import("./queues.ts")).queues(flags));

  reading(
    program,
    "usage",
    "say who had, and who used, how much CPU, memory and GPU",
    "usage",
    "usage --since 2025-03-01 --until 2025-04-01 --by queue --csv",
  )
    .option("--since <when>", "such as 7d, 'last month' or 2025-03-01 (default: the start of the month)")
    .option("--until <when>", "the first moment that is left out (default: now)")
    .addOption(new Option("--by <what>", "what to sum by (default: user)").choices(groupings))
    .option("--user <user>", "only this user's")
    .option("--queue <queue>", "only this queue's, and that of the queues below it")
    .option("--tag <tag>", "only this tag's")
    .addOption(new Option("--csv", "print CSV, for a spreadsheet").conflicts("json"))
    .action(async (flags) => (await import("./usage.ts")).usage(flags));

  const config = define(
    program,
    "config",
    "check or reload creel.yaml, or make one from Hadoop's files",
    "config check creel.yaml",
  );
  define(config, "check", "check a configuration file, with no server", "config check creel.yaml")
    .argument("<file>", "a creel.yaml")
    .option("--json", "print JSON")
    .action(async (file, flags) => (await cluster()).checkConfig(file, flags));
  reading(config, "reload", "make the server read its --config file again", "config reload").action(async (flags) =>
    (await cluster()).reloadConfig(flags),
  );
  define(
    config,
    "import",
    "print the creel.yaml for a Hadoop configuration, and list what it leaves out",
    "config import /etc/hadoop/conf > creel.yaml",
  )
    .argument("<dir>", "the folder with yarn-site.xml, and capacity-scheduler.xml or fair-scheduler.xml")
    .option("--cluster <size>", "all nodes together, such as 'cpus:64;mem:256G', for the limits that depend on it")
    .option("--groups <file>", "who is in which group: the output of getent passwd and getent group, or of hdfs groups")
    .option("--json", "print JSON")
    .action(async (folder, flags) => (await import("./import.ts")).importConfig(folder, flags));
}

function addCacheCommands(program: Command): void {
  const parent = define(program, "cache", "fill, list and clean the shared cache of job files", "cache ls");
  const entryHelp = "an entry's SHA-256, or a local file or folder that has it";
  reading(parent, "put", "upload a file unless the cluster has it, and print its key", "cache put env.tar.gz --public")
    .argument("<file>", "a local file, or a folder, which goes as a tar")
    .option("--public", "let every user use and read it")
    .option("--name <name>", "the file name in a new entry's path (default: its own)")
    .option("--app <id>", "hold it for this application")
    .action(async (file, flags) => (await cache()).put(file, flags));
  reading(parent, "ls", "show the totals, and the entries that you may see", "cache ls").action(async (flags) =>
    (await cache()).ls(flags),
  );
  reading(parent, "use", "hold an entry for an application, and print its path", "cache use 12 env.tar.gz")
    .argument("<id>", idHelp)
    .argument("<key|file>", entryHelp)
    .action(async (id, entry, flags) => (await cache()).use(id, entry, flags));
  reading(parent, "release", "stop holding an entry for an application", "cache release 12 env.tar.gz")
    .argument("<id>", idHelp)
    .argument("<key|file>", entryHelp)
    .action(async (id, entry, flags) => (await cache()).release(id, entry, flags));
  reading(parent, "clean", "remove the stale entries that nothing holds", "cache clean --all")
    .option("--all", "remove the fresh ones too")
    .option("--mine", "remove only your own, stale or fresh; any user may")
    .action(async (flags) => (await cache()).clean(flags));
}

function addSpaceCommands(program: Command): void {
  reading(program, "space", "show how much you keep on the server, and how much more you may", "space").action(
    async (flags) => (await import("./space.ts")).space(flags),
  );
  const outputs = define(program, "outputs", "remove the files that batch jobs have made", "outputs rm 12");
  reading(outputs, "rm", "remove the outputs of applications that have ended", "outputs rm 12 13")
    .argument("<id...>", idHelp)
    .action(async (ids, flags) => (await import("./outputs.ts")).rm(ids, flags));
}

function addSecretCommands(program: Command): void {
  const secret = define(program, "secret", "set, list and remove the secrets that your jobs use", "secret ls");
  const nameHelp = "letters, digits and _, as for a variable";
  reading(secret, "set", "set a secret to what stdin holds", "secret set DB_PASSWORD")
    .argument("<name>", nameHelp)
    .action(async (name, flags) => (await secrets()).set(name, flags));
  reading(secret, "ls", "list your secrets, without their values", "secret ls").action(async (flags) =>
    (await secrets()).ls(flags),
  );
  reading(secret, "rm", "remove a secret", "secret rm DB_PASSWORD")
    .argument("<name>", nameHelp)
    .action(async (name, flags) => (await secrets()).rm(name, flags));
}

function addTokenCommands(program: Command): void {
  const token = define(program, "token", "create, list and revoke tokens", "token create --user ana");
  reading(token, "create", "make a token and print it", "token create --user ana", "token create --agent > agent.token")
    .option("--user <name>", "whose it is; with --agent, only a label")
    .addOption(new Option("--admin", "it may change anything").conflicts("agent"))
    .option("--agent", "it joins nodes, and nothing else")
    .option("--expires <duration>", "how long it lasts, such as 90d (default: until it is revoked)")
    .action(async (flags) => (await tokens()).create(flags));
  reading(token, "ls", "list the tokens, without their secrets", "token ls").action(async (flags) =>
    (await tokens()).ls(flags),
  );
  reading(token, "revoke", "revoke a token", "token revoke 3f9c01ab77de")
    .argument("<id>", "its id, from `creel token ls`")
    .action(async (id, flags) => (await tokens()).revoke(id, flags));
}
