import { type Command, InvalidArgumentError } from "commander";
import { type ConnectionFlags, defaultServer } from "../credentials.ts";

/** Values stay as typed, for the job's schema to judge. */
export interface JobFlags {
  file?: string;
  name?: string;
  type?: string;
  queue?: string;
  instances?: string;
  retries?: string;
  timeout?: string;
  stopTimeout?: string;
  priority?: string;
  image?: string;
  imageSecret?: string;
  mount?: string[];
  workdir?: string;
  tag?: string[];
  env?: Pair[];
  secret?: string[];
  upload?: string[];
  cpus?: string;
  mem?: string;
  disk?: string;
  gpus?: string;
  ports?: string;
  require?: Pair[];
  allow?: Pair[];
  spread?: string;
  maxPerNode?: string;
  gang?: boolean;
  leader?: boolean;
  each?: string;
  reuse?: boolean;
  output?: string[];
  checkpoint?: string;
  maxRunning?: string;
  instanceTimeout?: string;
  after?: string[];
  notify?: string;
  healthHttp?: string;
  healthTcp?: boolean;
  healthCommand?: string;
  healthEvery?: string;
  healthTimeout?: string;
  healthFailures?: string;
  startWithin?: string;
  parallel?: string;
  canary?: string;
  drain?: string;
  expose?: string;
  cron?: string;
  zone?: string;
  overlap?: string;
}

export interface ClusterFlags extends ConnectionFlags {
  local?: boolean;
  config?: string;
}

export type Pair = [name: string, value: string];

export function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (/^\d{1,15}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`Give a whole number, ${least} or above.`);
  };
}

export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

function pairs(text: string, earlier: Pair[] = []): Pair[] {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("Write NAME=VALUE.");
  return [...earlier, [text.slice(0, at), text.slice(at + 1)]];
}

export function addConnectionFlags(command: Command, whichToken = "your token"): Command {
  return command
    .option(
      "--server <urls>",
      `the server's address, or several with commas (default: $CREEL_SERVER, or ${defaultServer})`,
    )
    .option("--token-file <file>", `a file with ${whichToken} (default: $CREEL_TOKEN)`);
}

export function addLocalFlags(command: Command): Command {
  return command
    .option("--local", "use a temporary cluster on this machine, which ends with this command")
    .option("--config <file>", "with --local, that cluster's creel.yaml");
}

/** The help leaves out the `refused` flags. They are still read, so that the refusal can say what to do instead. */
export function addJobFlags(command: Command, refused: string[] = []): Command {
  command
    .usage("[options] [-f job.yaml] [-- COMMAND...]")
    .argument("[command...]", "after --, the program and its arguments, run as given")
    .optionsGroup("The job (flags override the file):")
    .option("-f, --file <job.yaml>", "the job file")
    .option("--name <name>", command.name() === "deploy" ? "the job's name" : "default: the command's first word")
    .option("--image <name>", "run in this container image; without a command, the image's own runs")
    .option("--image-secret <name>", "your secret with the login for the image's registry")
    .option("--mount <source[:target][:ro]>", "with an image, show it this folder of the node; repeatable", repeated)
    .option("--type <type>", "batch, or service to keep it running (default: batch)")
    .option("--queue <queue>", "default: default")
    .option("-n, --instances <count>", "a number, or per-node (default: 1)")
    .option("--retries <count>", "how often a failed instance runs again (default: 0)")
    .option("--timeout <duration>", "such as 90s or 2h")
    .option("--stop-timeout <duration>", "from SIGTERM to SIGKILL when an instance is stopped (default: 30s)")
    .option("--instance-timeout <duration>", "for each attempt of an instance")
    .option("--each <file>", "one instance for each row of this CSV, TSV or JSON Lines, with its columns as variables")
    .option("--reuse", "skip the instances whose inputs equal those of an earlier success")
    .option("--max-running <count>", "the most instances that run at once")
    .option("--after <id>", "start when this application has succeeded; repeatable", repeated)
    .option("--output <path>", "keep only this file or folder, which it must make; repeatable", repeated)
    .option("--checkpoint <folder>", "save this folder when an attempt stops, and put it back for the next")
    .option("--priority <number>", "higher goes first within the queue (default: 0)")
    .option("--tag <tag>", "add a tag; repeatable", repeated)
    .option("-e, --env <name=value>", "set a variable; repeatable", pairs)
    .option(
      "--secret <name[:file]>",
      "give it one of your secrets as a variable, or as this file; repeatable",
      repeated,
    )
    .option(
      "--upload <source>",
      "put a local file or folder, or a URL's file, in the working folder; repeatable",
      repeated,
    )
    .option(
      "--workdir <folder>",
      "start in this folder of the node or the image; the job's files are then in $CREEL_FILES",
    )
    .option("--cpus <number>", "for each instance (default: 1)")
    .option("--mem <size>", "for each instance, such as 2G (default: 512M)")
    .option("--disk <size>", "a soft limit on each instance's own files, such as 20G")
    .option("--gpus <count>", "for each instance")
    .option("--ports <count>", "for each instance, given as $PORT0, $PORT1 and so on")
    .option("--require <name=value>", "an attribute that nodes must have; repeat a name for any of", pairs)
    .option("--allow <name=value>", "a reserved attribute whose nodes it may use; repeatable", pairs)
    .option("--spread <by>", "keep instances even across rack, node or an attribute")
    .option("--max-per-node <count>", "the most instances on one node")
    .option("--gang", "place all instances together or none; one failure stops all")
    .option("--leader", "end the gang when instance 0 ends")
    .option("--notify <target>", "tell this target of creel.yaml about failures")
    .optionsGroup("A service:")
    .option("--health-http <path>", "an instance is ready while a GET of this path on $PORT0 succeeds")
    .option("--health-tcp", "or while $PORT0 accepts a connection")
    .option("--health-command <line>", "or while this shell command succeeds inside it")
    .option("--health-every <duration>", "between two checks (default: 5s)")
    .option("--health-timeout <duration>", "for one check (default: 2s)")
    .option("--health-failures <count>", "replace an instance after so many in a row (default: 3)")
    .option("--start-within <duration>", "for a new instance to pass its first check (default: 2m)")
    .option("--parallel <count>", "how many instances are replaced at once (default: 1)")
    .option("--canary <count>", "how many get a new version before the deploy waits for promote")
    .option("--drain <duration>", "how long an instance runs on after it has left the rotation")
    .option("--expose <port>", "a port of the server that leads to the ready instances")
    .optionsGroup("A schedule:")
    .option("--cron <expression>", "when it runs, such as '30 2 * * *'")
    .option("--zone <zone>", "such as Europe/Berlin (default: UTC)")
    .option("--overlap <rule>", "skip, queue or replace, while the last run is live (default: skip)");
  for (const option of command.options) if (refused.includes(option.name())) option.hideHelp();
  return command;
}
