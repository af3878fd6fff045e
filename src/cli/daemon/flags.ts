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
    .optionsGroup("This process:")
    .option(
      "--data <dir>",
      "The folder in which all state is kept. Default: `$XDG_STATE_HOME/creel`, or `~/.local/state/creel`.",
    )
    .option("--advertise <host>", "The name or address by which other machines reach this one.", host)
    .addOption(
      new Option("--log-format <format>", "The format of the log on stderr.").choices(["text", "json"]).default("text"),
    );
}

export function addServerFlags(command: Command): Command {
  return command
    .optionsGroup("The server:")
    .option(
      "--host <address>",
      "The address to listen on. Any but loopback needs `--auth token` and TLS.",
      host,
      "127.0.0.1",
    )
    .option("--port <port>", "The port of the API and the web page.", port, 8088)
    .option("--config <file>", "The creel.yaml with the cluster's queues and other settings.")
    .addOption(
      new Option("--auth <mode>", "Whether every request needs a token.").choices(["none", "token"]).default("none"),
    )
    .option("--tls-cert <file>", "Serve HTTPS with this PEM certificate. You may renew the file while the server runs.")
    .option("--tls-key <file>", "The certificate's private key, as a PEM file.")
    .option("--plain-http", "Do without TLS on a network address, because something else encrypts the traffic.")
    .option(
      "--key-file <file>",
      "The key that encrypts users' secrets. Default: one that the server makes under `--data`.",
    )
    .option("--forget-key <id>", "Start without this key, which has been lost, and give up all secrets.")
    .option(
      "--proxy-port <port>",
      "The port that shows applications' own web pages, such as Spark's. Default: `8089`.",
      port,
    )
    .option("--rpc-ports <ports>", "The ports of Hadoop's RPC, with commas. Default: `8032,8030,8045`.", (text) =>
      text.split(",").map(port),
    )
    .addOption(
      new Option(
        "--database <url>",
        "Keep the state in PostgreSQL, at `postgres://USER:PASSWORD@HOST/DATABASE`, in place of SQLite.",
      ).env("CREEL_DATABASE"),
    )
    .option(
      "--blobs <url>",
      "Keep files and logs in `s3://bucket/prefix`, with the credentials that AWS's own tools would find. Default: under `--data`.",
    );
}

export function addAgentFlags(command: Command): Command {
  return command
    .optionsGroup("The agent:")
    .option("--name <name>", "The node's name, which is unique in the cluster. Default: the host name.", nodeName)
    .option(
      "--node-port <port>",
      "The port on which YARN's programs start containers and fetch shuffle data. Default: any free one, which is then kept.",
      port,
    )
    .option(
      "--mesos-port <port>",
      "Serve the files and statistics of Mesos tasks on this port. Singularity expects 5051.",
      port,
    )
    .option(
      "--resources <list>",
      "What the node offers to jobs, such as `'cpus:4;mem:8G;ports:[31000-32000]'`. Default: what the agent detects.",
    )
    .option("--attributes <list>", "Attributes by which jobs can choose this node, such as `'rackid:r1;disk:ssd'`.")
    .option(
      "--cache-size <size>",
      "Above this size, the node removes the copies of job files that no container uses. Default: `10G`.",
    )
    .option(
      "--local-dir <dir>",
      "A folder for YARN jobs' scratch files. Repeat it for several disks. Default: under `--data`.",
      localDirs,
    )
    .option(
      "--max-processes <count>",
      "The most processes and threads in one container. Default: 4096, or 512 for each of its CPUs if that is more.",
      processCount,
    )
    .option(
      "--pass-env <name>",
      "Give this variable of the agent's environment to every job. Repeat it for several.",
      passedNames,
    )
    .option("--from <dir>", "Keep the settings of this Hadoop configuration for YARN's containers.")
    .option(
      "--allow-bucket <name>",
      "Let jobs fetch files from this S3 bucket with the agent's credentials. Repeat it for several.",
      buckets,
    )
    .option(
      "--allow-mount <path[:ro]>",
      "Let jobs in images mount this folder, or anything in it. With `:ro` they may only read. Repeat it for several.",
      mounts,
    )
    .option(
      "--allow-registry <host>",
      "Pull images only from this registry. Repeat it for several. Default: any registry.",
      registries,
    )
    .option(
      "--cdi-spec-dir <dir>",
      "A folder with the Container Device Interface files that describe GPUs. Repeat it for several. Default: `/etc/cdi` and `/var/run/cdi`.",
      folders,
    )
    .option("--run-as <user>", "Run all users' containers as this one account. The agent must run as root.")
    .addOption(
      new Option(
        "--sandbox <when>",
        "Whether users' jobs are kept apart. `auto` does so when the cluster has tokens, and `on` always, with a sandbox.",
      )
        .choices(["auto", "on", "off"])
        .default("auto"),
    )
    .addOption(
      new Option(
        "--isolation <how>",
        "How containers are held to their limits. `auto` uses cgroups if the agent may make them, and otherwise polls.",
      )
        .choices(["auto", "cgroup", "polling"])
        .default("auto"),
    );
}
