import { type Command, InvalidArgumentError, Option } from "commander";
import type { jobKeys } from "../../config/descriptions/job-keys.ts";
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
  const flags = [
    new Option(
      "--server <urls>",
      `The server's address, or several with commas. Default: \`$CREEL_SERVER\`, or ${defaultServer}.`,
    ),
    new Option("--token-file <file>", `A file that holds ${whichToken}. Default: the token in \`$CREEL_TOKEN\`.`),
  ];
  for (const flag of flags) command.addOption(flag.helpGroup(connectionHeading));
  return command;
}

export const connectionHeading = "Reaching the server:";

export function addLocalFlags(command: Command): Command {
  return command
    .option("--local", "Use a temporary cluster on this machine, which ends with this command.")
    .option("--config <file>", "The creel.yaml of the temporary cluster, with `--local`.");
}

/** A flag that sets a key of job.yaml. Its help is the key's, unless its value has a form of its own to explain. */
export class KeyFlag extends Option {
  readonly key: keyof typeof jobKeys;

  constructor(...[flags, key, description, parse]: KeyFlagRow) {
    super(flags, description);
    this.key = key;
    if (parse) this.argParser(parse as (text: string, earlier: unknown) => unknown);
  }
}

type KeyFlagRow = [
  flags: string,
  key: keyof typeof jobKeys,
  description?: string,
  parse?: typeof repeated | typeof pairs,
];

/** By their heading in the help. */
const keyFlags: Record<string, KeyFlagRow[]> = {
  "The job (flags override its file):": [
    ["--name <name>", "name"],
    ["--type <type>", "type"],
    ["-n, --instances <count>", "instances"],
    ["--queue <queue>", "queue"],
    ["--priority <number>", "priority"],
    ["--timeout <duration>", "timeout"],
    ["--stop-timeout <duration>", "stopTimeout"],
    ["--upload <source>", "files", "Put a local file or folder, or a URL's file, in the working folder.", repeated],
    ["-e, --env <name=value>", "env", "Set an environment variable.", pairs],
    ["--secret <name[:file]>", "secrets", "Give the job one of your secrets, as a variable or as this file.", repeated],
    ["--workdir <folder>", "workdir"],
    ["--tag <tag>", "tags", "Add a tag.", repeated],
    ["--notify <target>", "notify.to"],
    ["--image <name>", "image"],
    ["--image-secret <name>", "imageSecret"],
    ["--mount <source[:target][:ro]>", "mounts", "Show this folder of the node inside the image.", repeated],
  ],
  "Resources and placement:": [
    ["--cpus <number>", "resources.cpus"],
    ["--mem <size>", "resources.mem"],
    ["--disk <size>", "resources.disk"],
    ["--gpus <count>", "resources.gpus"],
    ["--ports <count>", "resources.ports"],
    [
      "--require <name=value>",
      "placement.require",
      "Use only nodes with this attribute. Two values for one name mean either.",
      pairs,
    ],
    ["--allow <name=value>", "placement.allow", "Also use the nodes that are reserved for this attribute.", pairs],
    ["--spread <by>", "placement.spread", "Spread the instances evenly by `rack`, `node` or an attribute."],
    ["--max-per-node <count>", "placement.maxPerNode"],
  ],
  "A batch job:": [
    ["--retries <count>", "retries"],
    ["--instance-timeout <duration>", "instanceTimeout"],
    ["--output <path>", "outputs", "Keep only this file or folder, which the command must make.", repeated],
    ["--each <file>", "each"],
    ["--max-running <count>", "maxRunning"],
    ["--reuse", "reuse"],
    ["--after <id>", "after", "Start only when this application has succeeded.", repeated],
    ["--checkpoint <folder>", "checkpoint"],
    ["--gang", "placement.gang"],
    ["--leader", "placement.leader"],
  ],
  "A service:": [
    ["--health-http <path>", "health.http"],
    ["--health-tcp", "health.tcp"],
    ["--health-command <line>", "health.command"],
    ["--health-every <duration>", "health.every"],
    ["--health-timeout <duration>", "health.timeout"],
    ["--health-failures <count>", "health.failures"],
    ["--start-within <duration>", "health.startWithin"],
    ["--parallel <count>", "update.parallel"],
    ["--canary <count>", "update.canary"],
    ["--drain <duration>", "update.drain"],
    ["--expose <port>", "expose"],
  ],
  "A schedule:": [
    ["--cron <expression>", "schedule.cron"],
    ["--zone <zone>", "schedule.zone"],
    ["--overlap <rule>", "schedule.overlap"],
  ],
};

/** The flag that sets this key of job.yaml, if the command line has it. */
export function flagGivenFor(key: string, given: JobFlags): string | undefined {
  const row = Object.values(keyFlags)
    .flat()
    .find((each) => each[1] === key);
  const flag = row && new KeyFlag(...row);
  return flag && flag.attributeName() in given ? flag.long : undefined;
}

/** The help leaves out the `refused` flags. They are still read, so that the refusal can say what to do instead. */
export function addJobFlags(command: Command, refused: string[] = []): Command {
  command
    .usage("[options] [-f job.yaml] [-- COMMAND...]")
    .argument("[command...]", "The program and its arguments, after `--`. They run as given, with no shell.")
    .option("-f, --file <job.yaml>", "The job file.");
  for (const [heading, rows] of Object.entries(keyFlags))
    for (const row of rows) {
      const flag = new KeyFlag(...row).helpGroup(heading);
      command.addOption(flag.hideHelp(refused.includes(flag.name())));
    }
  return command;
}
