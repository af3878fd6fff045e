import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";
import { type AllowedMount, parseMountWord } from "../../model/image.ts";
import { registryNamed } from "../../model/image-name.ts";
import type { LogFormat } from "../../system/log.ts";

export interface CommonFlags {
  data?: string;
  advertise?: string;
  logFormat?: LogFormat;
}

export interface ServerFlags extends CommonFlags {
  host: string;
  port: number;
  config?: string;
  auth: "none" | "token";
  tlsCert?: string;
  tlsKey?: string;
  plainHttp?: boolean;
  proxyPort?: number;
  rpcPorts?: number[];
  database?: string;
  blobs?: string;
  keyFile?: string;
  forgetKey?: string;
}

export interface AgentFlags extends CommonFlags {
  name?: string;
  nodePort?: number;
  mesosPort?: number;
  runAs?: string;
  resources?: string;
  attributes?: string;
  cacheSize?: string;
  localDir?: string[];
  allowBucket?: string[];
  allowMount?: AllowedMount[];
  allowRegistry?: string[];
  cdiSpecDir?: string[];
  maxProcesses?: number;
  passEnv?: string[];
  from?: string;
  isolation: "auto" | "cgroup" | "polling";
  sandbox: "auto" | "on" | "off";
}

export function dataFolder({ data }: CommonFlags): string {
  return resolve(data ?? join(process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"), "creel"));
}

function port(text: string): number {
  if (!/^\d{1,5}$/.test(text) || Number(text) > 65535)
    throw new InvalidArgumentError("A port is a number from 1 to 65535, or 0 for any free one.");
  return Number(text);
}

function host(text: string): string {
  if (!/^([\w.-]{1,253}|[0-9a-f.]*:[0-9a-f.]*:[0-9a-f:.]*)$/i.test(text))
    throw new InvalidArgumentError("Give a host name or an IP address, with no scheme or port.");
  return text;
}

function nodeName(text: string): string {
  if (!/^\w[\w.-]{0,252}$/.test(text))
    throw new InvalidArgumentError('A name has letters, digits, ".", "_" and "-", and at most 253 of them.');
  return text;
}

function processCount(text: string): number {
  if (!/^\d{1,7}$/.test(text) || Number(text) < 16 || Number(text) > 2 ** 22)
    throw new InvalidArgumentError("Give a whole number from 16 to 4194304, which is the most that Linux has.");
  return Number(text);
}

function passedNames(name: string, earlier: string[] = []): string[] {
  if (!/^[A-Za-z_]\w*$/.test(name))
    throw new InvalidArgumentError("Give only a variable's name. Its value comes from the agent's environment.");
  if (/^(CREEL_.*|CUDA_VISIBLE_DEVICES|TMPDIR)$/.test(name))
    throw new InvalidArgumentError("Creel sets this variable for each job, or keeps it for itself.");
  return [...earlier, name];
}

function buckets(text: string, earlier: string[] = []): string[] {
  if (!/^[a-z\d][\w.-]{1,253}[a-z\d]$/i.test(text))
    throw new InvalidArgumentError("Give one bucket's name, with no s3:// or path.");
  return [...earlier, text];
}

function mounts(text: string, earlier: AllowedMount[] = []): AllowedMount[] {
  const { source, target, readOnly = false } = parseMountWord(text);
  if (!source.startsWith("/") || target !== undefined)
    throw new InvalidArgumentError("Give one absolute path, such as /data, or /data:ro to allow only reading.");
  return [...earlier, { path: resolve(source), readOnly }];
}

function registries(text: string, earlier: string[] = []): string[] {
  const registry = registryNamed(text);
  if (!registry) throw new InvalidArgumentError("Give one host as an image's name has it, with no scheme or path.");
  return [...earlier, registry];
}

const folders = (text: string, earlier: string[] = []): string[] => [...earlier, resolve(text)];

/** YARN's own setting is a list with commas, and so is the variable in which jobs get these. */
function localDirs(text: string, earlier: string[] = []): string[] {
  const paths = text.split(",").map((path) => path.trim());
  if (paths.some((path) => !/^[^\n]+$/.test(path)))
    throw new InvalidArgumentError("Give folders, such as /disk1,/disk2.");
  return [...earlier, ...paths.map((path) => resolve(path))];
}

export function addCommonFlags(command: Command): Command {
  return command
    .option("--data <dir>", "where state is kept (default: $XDG_STATE_HOME/creel)")
    .option("--advertise <host>", "the name by which other machines reach this one", host)
    .addOption(new Option("--log-format <format>", "of the log on stderr").choices(["text", "json"]).default("text"));
}

export function addServerFlags(command: Command): Command {
  return command
    .option(
      "--host <address>",
      "the address to listen on; any but loopback needs --auth token and TLS",
      host,
      "127.0.0.1",
    )
    .option("--port <port>", "the HTTP port", port, 8088)
    .option("--config <file>", "creel.yaml: queues, racks and timeouts")
    .addOption(
      new Option("--auth <mode>", "whether every request needs a token").choices(["none", "token"]).default("none"),
    )
    .option("--tls-cert <file>", "serve HTTPS with this PEM certificate, which may be renewed at any time")
    .option("--tls-key <file>", "the certificate's PEM key")
    .option("--plain-http", "do without TLS off loopback, where something else encrypts the network")
    .option("--key-file <file>", "the key that encrypts users' secrets (default: one that it makes under --data)")
    .option("--forget-key <id>", "start without this lost key, and give up all secrets")
    .option("--proxy-port <port>", "for applications' own pages, such as Spark's (default: 8089)", port)
    .option("--rpc-ports <ports>", "for Hadoop's RPC (default: 8032,8030,8045)", (text) => text.split(",").map(port))
    .addOption(
      new Option("--database <url>", "keep the state in PostgreSQL: postgres://USER:PASSWORD@HOST/DATABASE").env(
        "CREEL_DATABASE",
      ),
    )
    .option(
      "--blobs <url>",
      "keep files and logs in s3://bucket/prefix, with the usual AWS_ settings (default: under --data)",
    );
}

export function addAgentFlags(command: Command): Command {
  return command
    .option("--name <name>", "the node's name, unique in the cluster (default: the host name)", nodeName)
    .option("--node-port <port>", "for YARN's masters and for shuffle data (default: any free one, then kept)", port)
    .option("--mesos-port <port>", "serve Mesos tasks' sandboxes and statistics there; Singularity dials 5051", port)
    .option("--resources <list>", "such as 'cpus:4;mem:8192;gpus:2;ports:[31000-32000]' (default: detected)")
    .option("--attributes <list>", "such as 'rackid:r1;disk:ssd'")
    .option("--cache-size <size>", "above this, the node's unused copies of job files are evicted (default: 10G)")
    .option("--local-dir <dir>", "a disk for YARN jobs' scratch files (default: under --data); repeatable", localDirs)
    .option(
      "--max-processes <count>",
      "the most processes and threads in one container (default: 4096, or 512 for each of its CPUs if that is more)",
      processCount,
    )
    .option("--pass-env <name>", "give this variable of the agent's to every job; repeatable", passedNames)
    .option("--from <dir>", "keep the settings of this Hadoop configuration for YARN's containers")
    .option("--allow-bucket <name>", "let jobs' s3: sources use this agent's credentials there; repeatable", buckets)
    .option("--allow-mount <path[:ro]>", "let jobs in images mount this folder, or what is in it; repeatable", mounts)
    .option(
      "--allow-registry <host>",
      "pull images only from this registry (default: from any); repeatable",
      registries,
    )
    .option("--cdi-spec-dir <dir>", "where GPUs' CDI files are (default: /etc/cdi, /var/run/cdi); repeatable", folders)
    .option("--run-as <user>", "run all users' containers as this one account (needs root)")
    .addOption(
      new Option("--sandbox <when>", "keep users' jobs apart; auto does so with tokens, and on insists on a sandbox")
        .choices(["auto", "on", "off"])
        .default("auto"),
    )
    .addOption(
      new Option("--isolation <how>", "how limits are kept; auto uses a cgroup where it may")
        .choices(["auto", "cgroup", "polling"])
        .default("auto"),
    );
}
