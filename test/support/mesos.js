import { EventEmitter, once } from "node:events";
import { request } from "node:http";

// A framework that does only what it is told, over JSON. Plain JavaScript, so that the benchmarks can use it.

export const schedulerPath = "/api/v1/scheduler";
export const json = { "content-type": "application/json" };

export const scalar = (name, value) => ({ name, type: "SCALAR", scalar: { value } });
export const ports = (begin, end = begin) => ({ name: "ports", type: "RANGES", ranges: { range: [{ begin, end }] } });

/** An offer's resources or attributes, by name. */
export const valuesOf = (items) =>
  Object.fromEntries(items.map((each) => [each.name, each.scalar?.value ?? each.text?.value ?? each.ranges.range]));

/** Without its agent. A command is shell text, or a CommandInfo. */
export function task(id, command, more = {}) {
  return {
    name: id,
    task_id: { value: id },
    resources: [scalar("cpus", 1), scalar("mem", 128)],
    command: typeof command === "string" ? { value: command } : command,
    ...more,
  };
}

/** A ContainerInfo of each type. `more` adds to the part that has the image, and `outer` to the whole. */
export const dockerContainer = (image, more = {}, outer = {}) => ({
  type: "DOCKER",
  docker: { image, ...more },
  ...outer,
});
export const mesosContainer = (name, more = {}, outer = {}) => ({
  type: "MESOS",
  mesos: { image: { type: "DOCKER", docker: { name }, ...more } },
  ...outer,
});

export function subscription(info = {}, more = {}) {
  const framework_info = { user: "ana", name: "weaver", ...info };
  return { type: "SUBSCRIBE", framework_id: info.id, subscribe: { framework_info, ...more } };
}

/** It emits each event under its type. */
export class Framework extends EventEmitter {
  /** All but heartbeats. */
  events = [];
  /** Those that it has neither taken nor lost. */
  offers = [];
  /** Those that `update` has not returned yet. */
  statuses = [];
  isClosed = false;

  /** Resolves once the first event is there. `password` is sent by Basic auth. */
  static async subscribe(box, info, { password, headers, ...more } = {}) {
    const framework = Object.assign(new Framework(), { box, info });
    const authorization = password && `Basic ${btoa(`anybody:${password}`)}`;
    framework.headers = { ...json, ...(password && { authorization }), ...headers };
    const sent = request(box.url + schedulerPath, { method: "POST", headers: framework.headers, agent: false });
    const [response] = await once(sent.end(JSON.stringify(subscription(info, more))), "response");
    if (response.statusCode !== 200) throw new Error(`${response.statusCode} ${await response.toArray()}`);
    framework.headers["mesos-stream-id"] = response.headers["mesos-stream-id"];
    framework.#read(response);
    framework.id = (await framework.until(() => framework.events[0])).subscribed?.framework_id.value;
    return framework;
  }

  #read(response) {
    this.response = response;
    let text = "";
    response.on("error", () => {});
    response.on("close", () => {
      this.isClosed = true;
      this.emit("news");
    });
    response.setEncoding("latin1").on("data", (chunk) => {
      text += chunk;
      for (let head = /^\d+\n/.exec(text); head; head = /^\d+\n/.exec(text)) {
        const end = head[0].length + Number(head[0]);
        if (text.length < end) break;
        this.#hear(JSON.parse(text.slice(head[0].length, end)));
        text = text.slice(end);
      }
      this.emit("news");
    });
  }

  #hear(event) {
    if (event.type !== "HEARTBEAT") this.events.push(event);
    if (event.offers) this.offers.push(...event.offers.offers);
    if (event.rescind) this.offers = this.offers.filter(({ id }) => id.value !== event.rescind.offer_id.value);
    if (event.update) this.statuses.push(event.update.status);
    this.emit(event.type, event);
  }

  async until(find) {
    for (;;) {
      const found = find();
      if (found) return found;
      if (this.isClosed) throw new Error(`the stream ended after ${JSON.stringify(this.events.slice(-3))}`);
      await once(this, "news");
    }
  }

  /** Resolves with the last event. */
  async closed() {
    await this.until(() => this.isClosed);
    return this.events.at(-1);
  }

  close() {
    this.response.destroy();
  }

  resubscribe(info, options) {
    return Framework.subscribe(this.box, { ...this.info, id: { value: this.id }, ...info }, options);
  }

  /** `{ status, text }`, whatever the status. */
  send(type, payload, headers = this.headers) {
    const body = JSON.stringify({ type, framework_id: { value: this.id }, [type.toLowerCase()]: payload });
    return this.box.request("POST", schedulerPath, { body, headers, token: null });
  }

  async call(type, payload) {
    const { status, text } = await this.send(type, payload);
    if (status !== 202) throw new Error(`${type}: ${status} ${text}`);
  }

  #take(list, suits) {
    return this.until(() => {
      const position = this[list].findIndex(suits);
      return position >= 0 && this[list].splice(position, 1)[0];
    });
  }

  offer(suits = () => true) {
    return this.#take("offers", suits);
  }

  /** What is left over is offered again at once. */
  accept(offers, tasks, refuse_seconds = 0) {
    const [first, ...others] = [offers].flat();
    const task_infos = tasks.map((each) => ({ agent_id: first.agent_id, ...each }));
    return this.call("ACCEPT", {
      offer_ids: [first, ...others].map(({ id }) => id),
      operations: [{ type: "LAUNCH", launch: { task_infos } }],
      filters: { refuse_seconds },
    });
  }

  /** On all that it has been offered of one agent. */
  async launch(...tasks) {
    const first = await this.offer();
    const isBeside = ({ agent_id }) => agent_id.value === first.agent_id.value;
    const offers = [first, ...this.offers.filter(isBeside)];
    this.offers = this.offers.filter((each) => !isBeside(each));
    await this.accept(offers, tasks);
  }

  /** The task's next status, which it acknowledges unless told not to. */
  async update(id, acknowledges = true) {
    const status = await this.#take("statuses", ({ task_id }) => task_id.value === id);
    if (acknowledges && status.uuid) await this.acknowledge(status);
    return status;
  }

  acknowledge({ agent_id, task_id, uuid }) {
    return this.call("ACKNOWLEDGE", { agent_id, task_id, uuid });
  }

  async end(id) {
    const status = await this.update(id);
    return status.state === "TASK_RUNNING" ? this.end(id) : status;
  }

  /** Runs a task to its end. Returns its last status, with its `stdout`. */
  async run(info) {
    await this.launch(info);
    const status = await this.end(info.task_id.value);
    const container = status.container_status?.container_id.value;
    return { ...status, stdout: container && (await this.box.api("GET", `/containers/${container}/logs/stdout`)) };
  }
}
