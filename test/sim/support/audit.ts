import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { sizeOfRanges } from "../../../src/model/application.ts";
import { valueMatches } from "../../../src/model/attributes.ts";

// These checks do their own arithmetic from the records, and trust none of the ledger's running totals.

const amounts = ({ milliCpu, memoryMiB, counts }) => ({ cpus: milliCpu, mem: memoryMiB, ...counts });

function sum(parts) {
  const total = {};
  for (const part of parts)
    for (const [name, amount] of Object.entries(amounts(part))) total[name] = (total[name] ?? 0) + amount;
  return total;
}

function assertSame(actual, expected, what) {
  const have = amounts(actual);
  for (const name of Object.keys({ ...have, ...expected })) {
    if ((have[name] ?? 0) !== (expected[name] ?? 0))
      assert.fail(`${what}: ${name} is ${have[name]}, not ${expected[name]}`);
  }
}

function assertWithin(containers, { name, capacity, portRanges }) {
  for (const [resource, used] of Object.entries(sum(containers.map((container) => container.resources)))) {
    assert.ok(used <= (amounts(capacity)[resource] ?? 0), `${name} is overcommitted in ${resource}`);
  }
  const [ports, gpus] = ["ports", "gpus"].map((kind) => containers.flatMap((container) => container[kind]));
  assert.equal(
    new Set(ports).size + new Set(gpus).size,
    ports.length + gpus.length,
    `${name} gave a port or GPU twice`,
  );
  assert.ok(ports.every((port) => portRanges.some(([first, last]) => first <= port && port <= last)));
  assert.ok(gpus.every((gpu) => gpu < capacity.counts.gpus));
  for (const { resources, ports, gpus } of containers) {
    assert.deepEqual([ports.length, gpus.length], [resources.counts.ports ?? 0, resources.counts.gpus ?? 0]);
  }
}

const isBelow = (app, queue) => `${app.record.queue}.`.startsWith(`${queue.path}.`);
const queuesBelow = (queue) => queue.children.flatMap((child) => [child, ...queuesBelow(child)]);
const isWorker = (container) => Boolean(container.allocation ?? container.task);
const asks = (ledger, wanted) =>
  [...ledger.containers.values()].filter((c) => wanted(ledger.apps.get(c.appId), c)).map((c) => c.resources);

/** After every step. */
export function auditTotals(ledger, store, agents) {
  const containers = [...ledger.containers.values()];
  const nodes = [...ledger.nodes.values()];
  for (const node of nodes) {
    const here = containers.filter((container) => container.node.id === node.record.id);
    assertWithin(here, node.record);
    assertSame(node.used, sum(here.map((container) => container.resources)), `use of ${node.record.name}`);
    const foreign = { milliCpu: 0, memoryMiB: 0, counts: { ports: node.foreignPorts.length } };
    assertSame(
      node.record.capacity,
      sum([node.used, node.reserved, node.available, foreign]),
      `room of ${node.record.name}`,
    );
    assert.ok(!node.record.lost || here.length === 0, "a lost node has containers");
  }
  for (const agent of agents) {
    if (agent.running.length > 0)
      assertWithin(
        agent.running.map(({ order }) => order),
        agent.description,
      );
  }
  assertSame(
    ledger.total,
    sum(nodes.filter((node) => !node.record.lost).map((node) => node.record.capacity)),
    "the total",
  );
  const held = sum(nodes.map((node) => node.reserved));
  // A queue also keeps room for work that waits at its maximum, and has no nodes yet.
  const kept = sum(ledger.queues.root.children.map((queue) => queue.reserved));
  if (ledger.queues.root.children.some((queue) => queue.limits.hasQuotas))
    for (const [name, amount] of Object.entries(held)) assert.ok(amount <= (kept[name] ?? 0), "holds");
  else assertSame({ milliCpu: held.cpus ?? 0, memoryMiB: held.mem ?? 0, counts: held }, kept, "holds");
  for (const queue of queuesBelow(ledger.queues.root)) {
    assertSame(queue.used, sum(asks(ledger, (app) => isBelow(app, queue))), `use of ${queue.path}`);
    assertSame(
      queue.coordinatorsUsed,
      sum(
        asks(
          ledger,
          (app, container) => isBelow(app, queue) && app.record.workload.kind === "yarn" && !isWorker(container),
        ),
      ),
      `masters of ${queue.path}`,
    );
    for (const user of new Set([...ledger.apps.values()].map(({ record }) => record.user))) {
      const userShare = ledger.shares.get(queue, user);
      if (!userShare) continue;
      assertSame(
        userShare.used,
        sum(asks(ledger, (app) => isBelow(app, queue) && app.record.user === user)),
        `use by ${user}`,
      );
    }
  }
  const state = store.stateOf();
  const liveSerials = new Set([...ledger.apps.values()].map(({ record }) => record.serial));
  assert.ok(
    state.every(({ serial }) => liveSerials.has(serial)),
    "a finished application has left state behind",
  );
  for (const { record, instances, workerDemands } of ledger.apps.values()) {
    const stored = (name) =>
      state.flatMap(({ serial, map, value }) => (serial === record.serial && map === name ? value : []));
    const asks = [...workerDemands].flatMap(({ wanted }) => (wanted ? JSON.stringify(wanted) : []));
    assert.deepEqual(
      stored("asks")
        .map((ask) => JSON.stringify(ask))
        .sort(),
      asks.sort(),
      "asks differ from the stored ones",
    );
    assert.equal(stored("pending").length, instances.pending.size);
    assert.equal(JSON.stringify(record), store.apps.get(record.id), "an application differs from its stored record");
    auditInstances(
      record,
      store.specs.get(record.serial).get(record.specVersion).done ?? [],
      [...stored("pending"), ...stored("candidate.pending")],
      containers.filter((container) => container.appId === record.id && !isWorker(container)),
    );
  }
  for (const container of containers) assert.equal(JSON.stringify(container), store.containers.get(container.id));
}

/** Every instance is in exactly one place: done, waiting, or running. */
function auditInstances({ id, progress, outcome, placement, workload }, done, pending, containers) {
  const restartingGang = placement.gang && (pending.length > 0 || progress.failed > 0);
  if (outcome || restartingGang) return;
  const comesBack = (container) => !container.superseded && !["scaledDown", "replaced"].includes(container.stopCause);
  const indexes = [...pending, ...containers.filter(comesBack)].map(({ index }) => index);
  assert.equal(new Set(indexes).size, indexes.length, `${id} has an instance twice`);
  assert.equal(
    indexes.length + progress.succeeded + progress.failed,
    progress.nextIndex + sizeOfRanges(done.filter(([first]) => first >= progress.nextIndex)),
    `${id} (${workload.kind}) has mislaid an instance`,
  );
  if (placement.gang)
    assert.ok(progress.nextIndex === 0 || progress.nextIndex === progress.instances, "half a gang was placed");
}

export function attributeOf({ name, attributes }, key, settings) {
  if (key === "rack" || key === settings.rackAttribute)
    return attributes[settings.rackAttribute] ?? settings.defaultRack;
  return key === "node" ? name : attributes[key];
}

/** Whether the job's attributes and size let it use the node at all. */
export function mayUse({ placement, resources }, node, settings) {
  const has = (key, values = []) => values.some((value) => valueMatches(attributeOf(node, key, settings), value));
  return (
    Object.entries(placement.require).every(([key, values]) => has(key, values)) &&
    Object.entries(settings.reservedAttributes).every(
      ([key, values]) => !has(key, values) || has(key, placement.require[key]) || has(key, placement.allow[key]),
    ) &&
    Object.entries(amounts(resources)).every(([name, amount]) => amount <= (amounts(node.capacity)[name] ?? 0))
  );
}

/** Just before a container enters the ledger. Rules bind at that moment: a reload or a lost node may undo them later. */
export function auditPlacement(ledger, container, agent) {
  const { settings } = ledger;
  const app = ledger.apps.get(container.appId);
  const { progress } = app.record;
  const { placement } = app.spec(container.specVersion);
  const node = ledger.nodes.get(container.node.id).record;
  const demand = [...app.workerDemands].find(
    ({ wanted, resources }) =>
      wanted && wanted.priority === container.allocation?.priority && isDeepStrictEqual(resources, container.resources),
  );
  const wish = demand?.wanted;
  const wanted = isWorker(container)
    ? { placement: { require: wish?.require ?? {}, allow: {} }, resources: container.resources }
    : app.spec(container.specVersion);
  assert.ok(
    !wish ||
      (wish.count >= 0 &&
        demand.locality.refusal(ledger.nodeOf(container), settings.defaultRack)?.filter !== "blacklist"),
    "an ask is broken",
  );
  assert.ok(mayUse(wanted, node, settings), `${container.id} may not use ${node.name}`);
  assert.ok(node.mode === "active" && !node.lost && agent.connected, `${node.name} takes no work`);

  for (const queue of queuesBelow(ledger.queues.root).filter((each) => isBelow(app, each))) {
    const masters = asks(
      ledger,
      (other, its) => other.record.workload.kind === "yarn" && !isWorker(its) && isBelow(other, queue),
    );
    if (
      app.record.workload.kind === "yarn" &&
      !isWorker(container) &&
      masters.length > 0 &&
      queue.settings.amSharePercent !== null
    ) {
      assert.ok(
        sum([container.resources, ...masters]).mem <= queue.limits.coordinators.memoryMiB,
        "masters are above their share",
      );
    }
  }

  if (isWorker(container)) return;
  const siblings = [...app.containers];
  const here = siblings.filter((other) => other.node.id === node.id);
  assert.ok(here.length < (placement.maxPerNode ?? Number.POSITIVE_INFINITY), "maxPerNode is broken");
  const staying = siblings
    .filter((other) => !other.superseded && !other.stopCause)
    .map((other) => ledger.nodes.get(other.node.id).record);
  if (app.record.perNode) assert.ok(!staying.includes(node), "a per-node job is twice on one node");
  for (const [key, percents] of Object.entries(placement.minimums)) {
    const [[value, percent]] = Object.entries(percents);
    const lacks = (each) => attributeOf(each, key, settings) !== value;
    const room = progress.instances - Math.ceil((progress.instances * percent) / 100);
    assert.ok(!lacks(node) || staying.filter(lacks).length < room, "a minimum is broken");
  }
  if (placement.spread?.strict && Object.keys(placement.minimums).length === 0) {
    const domainOf = (each) => attributeOf(each, placement.spread.by, settings);
    const crowd = (each) => staying.filter((other) => domainOf(other) === domainOf(each)).length;
    const usable = [...ledger.nodes.values()]
      .map(({ record }) => record)
      .filter((each) => each.mode === "active" && !each.lost && mayUse(wanted, each, settings));
    assert.equal(crowd(node), Math.min(...usable.map(crowd)), "a strict spread is broken");
  }
}
