import { existsSync } from "node:fs";
import type { Logger } from "pino";
import { Rejection } from "../../model/errors.ts";
import type { ImageSupport } from "../../model/image.ts";
import { separationMeanings } from "../../model/node.ts";
import { graceVariable } from "../../model/pods.ts";
import { messageOf } from "../../util/errors.ts";
import { requireHiddenFrom, requireReachable } from "../node/run-as.ts";
import { closeSessionKeyring } from "../node/session-keyring.ts";
import { UserAccounts } from "../node/user-accounts.ts";
import type { Driver } from "./driver.ts";
import { type ImageOptions, WithImages } from "./image/with-images.ts";
import type { CgroupFolders } from "./process/isolation/cgroup.ts";
import { findCgroupParent } from "./process/isolation/detect.ts";
import { ProcessDriver } from "./process/process-driver.ts";
import { SandboxDriver, type SandboxHost } from "./sandbox/sandbox-driver.ts";
import { UidDriver } from "./uid/uid-driver.ts";

export interface DriverOptions extends Omit<SandboxHost, "cgroupParent">, ImageOptions {
  isolation: "auto" | "cgroup" | "polling";
  sandbox: "auto" | "on" | "off";
  /** Users' names are then authenticated, and users do not trust each other. */
  hasTokens: boolean;
  /** --run-as was given, perhaps with the agent's own account. */
  isAccountNamed: boolean;
  /** The agent, and the server if that is its parent. */
  ownPids: readonly number[];
}

export function keepsUsersApart({ sandbox, hasTokens }: Pick<DriverOptions, "sandbox" | "hasTokens">): boolean {
  return sandbox === "on" || (sandbox === "auto" && hasTokens);
}

/** The one place outside the drivers' folders that names them. Call it before the agent starts any other process. */
export async function chooseDriver(options: DriverOptions, log: Logger): Promise<Driver & { images: ImageSupport }> {
  refuseRoot(options);
  const host = { ...options, cgroupParent: chooseCgroupParent(options, log) };
  return WithImages.open(await choosePlainDriver(host, log), host, log);
}

function refuseRoot(options: DriverOptions): void {
  const { sandbox, hasTokens, account } = options;
  const hasRootsUid = process.getuid?.() === 0 && !account;
  if (sandbox === "on" && hasRootsUid && !hasTokens)
    throw new Rejection(
      "invalid",
      "--sandbox on: no sandbox holds root, so without tokens a root agent needs --run-as USER",
    );
  if (sandbox === "off" && hasRootsUid && hasTokens && !options.isAccountNamed)
    throw new Rejection(
      "invalid",
      "--sandbox off: with tokens on, a root agent then needs --run-as USER, or every job would run as root",
    );
  if (sandbox !== "off" && hasRootsUid && hasTokens && options.isAccountNamed)
    throw new Rejection("invalid", "--run-as root: no sandbox holds root; leave it out, or add --sandbox off");
}

async function choosePlainDriver(host: DriverOptions & SandboxHost, log: Logger): Promise<Driver> {
  const { sandbox, hasTokens, account, agentFolder } = host;
  const hasRootsUid = process.getuid?.() === 0 && !account;
  if (!keepsUsersApart(host)) {
    if (account) requireReachable(account, agentFolder);
    if (account) for (const folder of host.scratchFolders) requireReachable(account, folder, "--local-dir");
    if (hasTokens) log.warn("--sandbox off: a job can read, change and kill other users' jobs on this node");
    return new ProcessDriver(host);
  }
  closeSessionKeyring();
  const driver = await openSandboxDriver(host, log).catch((error) => {
    const cause = messageOf(error);
    if (sandbox === "on") throw new Rejection("invalid", `--sandbox on: ${cause}`);
    if (!hasRootsUid || !isInContainer()) throw refusal(host, cause);
    log.info(`there are no sandboxes in this container (${cause})`);
    return openUidDriver(host);
  });
  if (hasRootsUid) for (const file of host.privatePaths) requireHiddenFrom(new UserAccounts().nobody, file);
  log.info(separationMeanings[driver.separation].toLowerCase());
  return driver;
}

function chooseCgroupParent({ isolation, ownPids }: DriverOptions, log: Logger): CgroupFolders | null {
  const found = isolation === "polling" ? { unusable: "--isolation polling" } : findCgroupParent(ownPids);
  if ("version" in found) {
    log.info(`CPU and memory are limited by cgroup v${found.version}`);
    return found;
  }
  if (isolation === "cgroup") throw new Rejection("invalid", `--isolation cgroup: ${found.unusable}`);
  log.info(`memory is polled and CPU is only counted, with no cgroup (${found.unusable})`);
  return null;
}

async function openSandboxDriver(host: SandboxHost, log: Logger): Promise<Driver> {
  const driver = new SandboxDriver(host, log);
  await driver.open();
  return driver;
}

async function openUidDriver(host: SandboxHost): Promise<Driver> {
  try {
    const driver = new UidDriver(host, host.agentFolder);
    await driver.selfTest(host.agentFolder);
    return driver;
  } catch (error) {
    throw new Rejection(
      "invalid",
      `this agent can neither make sandboxes nor give each user a uid: ${messageOf(error)}`,
    );
  }
}

/** Creel's pools set the first variable, and Kubernetes the second. Docker and Podman leave the files. */
function isInContainer(): boolean {
  const isInPod = graceVariable in process.env || "KUBERNETES_SERVICE_HOST" in process.env;
  return isInPod || ["/.dockerenv", "/run/.containerenv"].some(existsSync);
}

function refusal({ account }: DriverOptions, cause: string): Rejection {
  const inContainer = account && isInContainer() ? "leave out --run-as, so that each user gets a uid" : undefined;
  const remedy =
    process.getuid?.() === 0
      ? (inContainer ?? "let it make namespaces and mounts")
      : "run it as root, or allow user namespaces";
  const problem = `with tokens on, the agent has to keep users apart, and it cannot here (${cause})`;
  return new Rejection("invalid", `${problem}; ${remedy}. If all users trust each other, add --sandbox off`);
}
