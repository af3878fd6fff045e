import assert from "node:assert/strict";
import { Rejection } from "../../../../src/model/errors.ts";
import { SimulatedAgent } from "../agent.ts";
import { SimulatedDatabase } from "./database.ts";
import { SimulatedServer } from "./server.ts";
import { World } from "./world.ts";

/** Servers, their database and their agents. The agents' clocks are right, and they never fail. */
export class Site {
  world = new World();
  agents = ["ash", "birch"].map((name) => new SimulatedAgent(`id-${name}`, name, "cpus:16;mem:16384", ""));
  /** For each application, how long its commands take. */
  runsFor = new Map();
  launched = [];
  #sessions = 0;

  constructor(random, serverCount, settings) {
    this.isAlone = serverCount === 1;
    this.database = new SimulatedDatabase(this.world, random);
    this.servers = Array.from({ length: serverCount }, (_, index) => new SimulatedServer(`s${index}`, this, settings));
    this.#tendAgents();
  }

  get serving() {
    return this.servers.filter((server) => server.isServing);
  }

  records(table) {
    return [...this.database.state[table].values()].map((text) => JSON.parse(text));
  }

  listenTo(commitLoop) {
    commitLoop.on("reset", () => this.hangUpOn(commitLoop));
    commitLoop.on("committed", ({ effects }) => {
      for (const effect of effects) {
        const agent = this.agents.find(({ id, server }) => id === effect.nodeId && server?.commitLoop === commitLoop);
        if (agent && effect.kind === "welcome") agent.welcomed ||= agent.session === effect.session;
        else if (agent?.welcomed) agent.receive(structuredClone(effect), this.world.now, (order) => this.#start(order));
      }
    });
  }

  hangUpOn(commitLoop) {
    for (const agent of this.agents) {
      if (!commitLoop || agent.server?.commitLoop !== commitLoop) continue;
      agent.hangUp();
      agent.server = undefined;
    }
  }

  #start(order) {
    assert.ok(!this.launched.some(({ id }) => id === order.id), `${order.id} was started twice`);
    this.launched.push(order);
    return { endsAt: this.world.now + this.runsFor.get(order.appId), code: 0, stopMs: 0 };
  }

  #tendAgents() {
    this.world.after(500, () => this.#tendAgents());
    for (const agent of this.agents) {
      agent.endDue(this.world.now);
      try {
        if (agent.server?.isServing) this.#report(agent);
        else this.#reconnect(agent);
      } catch (error) {
        if (!(error instanceof Rejection)) throw error;
      }
    }
  }

  #report(agent) {
    for (const report of agent.outbox.splice(0)) {
      agent.server.commitLoop.defer((cluster) => {
        cluster.reportContainer(agent.id, report);
        if (report.end) cluster.releaseContainer(agent.id, report.id);
      });
    }
  }

  #reconnect(agent) {
    const server = this.serving.find(({ store }) => store.leadership.epoch >= (agent.epoch ?? 0));
    if (!server) return;
    agent.hangUp();
    Object.assign(agent, { server, connected: true, session: ++this.#sessions, epoch: server.store.leadership.epoch });
    const { description, reports, health, session } = agent;
    agent.outbox = reports.filter((report) => report.end);
    server.commitLoop.tell((cluster) => cluster.connectNode(description, reports, health, session));
  }
}
