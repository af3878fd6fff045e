import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { parseCredentials } from "../../src/hadoop/security/credentials.ts";
import { appIdOf, wireAppId } from "../../src/hadoop/wire/ids.ts";
import * as calls from "../../src/hadoop/wire/proto/calls_pb.ts";
import { RpcConnection } from "./rpc-client.js";

const schemas = new Map(Object.entries(calls));

/** Each method's protocol, request and reply. */
const methods = {
  getNewApplication: "ApplicationClient Nothing NewApp",
  submitApplication: "ApplicationClient Submit Nothing",
  getApplicationReport: "ApplicationClient AboutApp AppReports",
  getApplications: "ApplicationClient FindApps AppReports",
  forceKillApplication: "ApplicationClient AboutApp Confirmed",
  moveApplicationAcrossQueues: "ApplicationClient AboutApp Nothing",
  updateApplicationPriority: "ApplicationClient SetPriority PrioritySet",
  updateApplicationTimeouts: "ApplicationClient SetExpiries ExpiriesSet",
  getApplicationAttempts: "ApplicationClient AboutApp AttemptReports",
  getApplicationAttemptReport: "ApplicationClient AboutAttempt AttemptReports",
  getContainers: "ApplicationClient AboutAttempt ContainerReports",
  getContainerReport: "ApplicationClient AboutContainer ContainerReports",
  getClusterNodes: "ApplicationClient FindNodes NodeReports",
  getClusterMetrics: "ApplicationClient Nothing NodeCounts",
  getClusterNodeLabels: "ApplicationClient Nothing Labels",
  getResourceTypeInfo: "ApplicationClient Nothing ResourceTypes",
  getResourceProfiles: "ApplicationClient Nothing Nothing",
  getQueueInfo: "ApplicationClient FindQueue QueueReports",
  getQueueUserAcls: "ApplicationClient Nothing QueueRights",
  getNewReservation: "ApplicationClient Nothing Nothing",
  makeTea: "ApplicationClient Nothing Nothing",
  registerApplicationMaster: "ApplicationMaster Register Registered",
  allocate: "ApplicationMaster Allocate Allocated",
  finishApplicationMaster: "ApplicationMaster Unregister Confirmed",
  startContainers: "ContainerManagement Start Started",
  stopContainers: "ContainerManagement AboutContainers Stopped",
  getContainerStatuses: "ContainerManagement AboutContainers Statuses",
  use: "ClientSCM AboutApp CachePath",
  release: "ClientSCM AboutApp Nothing",
};

export const size = (memory = 256, cores = 1, amounts = []) => ({ memory: BigInt(memory), cores, amounts });
export const failure = (name: string, message: RegExp) => ({ name, message: expect.stringMatching(message) });

/** YARN's calls by name. Each has a connection of its own, so a client outlasts a restart of the server. */
export class YarnRpc {
  constructor(port: number, identity = {}) {
    Object.assign(this, { port, identity });
  }

  static async of(box, identity = {}) {
    return new YarnRpc((await box.api("GET", "/hadoop-access")).servers[0].rpcPorts[0], identity);
  }

  /** It encrypts if this one does. */
  as(identity, port = this.port) {
    return new YarnRpc(port, { qop: this.identity.qop, ...identity });
  }

  async call(method: keyof typeof methods, request = {}) {
    const [protocol, ...messages] = methods[method].split(" ");
    const connection = await RpcConnection.open(this.port, this.identity);
    try {
      return await connection.call(
        protocol,
        method,
        messages.map((name) => schemas.get(`${name}Schema`)),
        request,
      );
    } finally {
      connection.socket.destroy();
    }
  }

  async newId() {
    return appIdOf((await this.call("getNewApplication")).id);
  }

  /** `launch` adds to the AM's launch context. */
  async submit(command: string, { launch = {}, id = undefined, ...more } = {}) {
    id ??= await this.newId();
    const submission = { id: wireAppId(id), size: size(), amLaunch: { words: [command], ...launch }, ...more };
    await this.call("submitApplication", { submission });
    return id;
  }

  async report(id: string) {
    return (await this.call("getApplicationReport", { id: wireAppId(id) })).reports[0];
  }

  async unmanagedAm(more = {}, registration = {}) {
    const id = await this.submit("", { unmanaged: true, ...more });
    return TestAm.register(this, id, (await this.report(id)).amToken, registration);
  }
}

/** Prints the container's credentials file, for `credentialsIn`. */
export const showCredentials = "base64 -w0 \\$HADOOP_TOKEN_FILE_LOCATION; echo";

export async function credentialsIn(box, containerId: string) {
  const printed = () => box.api("GET", `/containers/${containerId}/logs/stdout`);
  await expect.poll(printed).toMatch(/\n/);
  return parseCredentials(Buffer.from((await printed()).split("\n")[0], "base64"));
}

export const tokenOfKind = ({ tokens }, kind: string) => [...tokens.values()].find((token) => token.kind === kind);

/** What `creel env` prints and writes. */
export async function hadoopEnv(box, token?: string, flags: string[] = []) {
  const variables = JSON.parse((await box.creel(["env", "--json", ...flags], { env: { CREEL_TOKEN: token } })).stdout);
  const file = variables.HADOOP_TOKEN_FILE_LOCATION;
  const site = (name: string) => readFileSync(join(variables.HADOOP_CONF_DIR, name), "utf8");
  return { variables, site, credentials: file && parseCredentials(readFileSync(file)) };
}

/** An AM's side of its two protocols. */
export class TestAm {
  #call = 0;
  #nodeTokens = new Map();

  static async register(rpc: YarnRpc, id: string, token, registration = {}) {
    const am = Object.assign(new TestAm(), { id, rpc: rpc.as({ token }) });
    am.registered = await am.rpc.call("registerApplicationMaster", {
      host: "here",
      rpcPort: 7,
      ...registration,
    });
    am.#keep(am.registered.nodeTokens);
    return am;
  }

  async allocate(request = {}) {
    const answer = await this.rpc.call("allocate", { call: this.#call, ...request });
    this.#call = answer.call;
    this.#keep(answer.nodeTokens);
    return answer;
  }

  async ask(count: number, more = {}) {
    return (await this.allocate({ asks: [{ place: "*", priority: { value: 1 }, size: size(), count, ...more }] }))
      .granted;
  }

  /** The node's own port, with this AM's token for it. */
  nodeOf({ node }) {
    return this.rpc.as({ token: this.#nodeTokens.get(node.port) }, node.port);
  }

  start(container, command: string, launch = {}) {
    return this.nodeOf(container).call("startContainers", {
      starts: [{ token: container.token, launch: { words: [command], ...launch } }],
    });
  }

  /** The next container that it is told has ended. */
  async nextEnd() {
    const ended = [];
    await expect.poll(async () => ended.push(...(await this.allocate()).ended)).toBe(1);
    return ended[0];
  }

  #keep(nodeTokens) {
    for (const { node, token } of nodeTokens) this.#nodeTokens.set(node.port, token);
  }
}
