import assert from "node:assert/strict";

// The limits of creel.yaml, worked out from the settings and the records alone.

const amounts = ({ milliCpu, memoryMiB, counts }) => ({ cpus: milliCpu, mem: memoryMiB, ...counts });
const totalOf = (parts, name) => parts.reduce((sum, part) => sum + (amounts(part)[name] ?? 0), 0);
const isIn = (record, { path }) => `${record.queue}.`.startsWith(`${path}.`);
const quotaFor = (quotas, name) => quotas[name] ?? (["cpus", "mem", "ports"].includes(name) ? undefined : quotas["*"]);
const lineageOf = (record, settings) => settings.queues.filter((queue) => isIn(record, queue));

function limitOf(quota, whole) {
  if (!quota) return whole;
  const exact = quota.amount ?? (whole * quota.percent) / 100;
  return Math.min(whole, exact === 0 ? 0 : Math.max(1, Math.floor(exact + 1e-6)));
}

/** For each queue from the top down to the application's, the most that it and one user in it may hold. */
function maximaOf(ledger, record, name) {
  const { pools } = ledger.settings;
  const nodes = [...ledger.nodes.values()].map((node) => node.record).filter((node) => !node.lost);
  const unborn = pools.flatMap((pool) => {
    const present = nodes.filter((node) => node.attributes.pool === pool.name).length;
    return Array.from({ length: Math.max(0, pool.max - present) }, () => pool.size);
  });
  let max = totalOf([...nodes.map((node) => node.capacity), ...unborn], name);
  return lineageOf(record, ledger.settings).map((queue) => {
    const [own, perUser] = [quotaFor(queue.max, name), quotaFor(queue.maxPerUser, name)];
    max = limitOf(own, max);
    return { queue, max: own ? max : Infinity, perUser: perUser ? limitOf(perUser, max) : Infinity };
  });
}

/** Whether the application could start one instance under its limits, if nothing else ran. */
export function isWithinLimits(ledger, record) {
  const asksTooLong = ({ maxTimeoutMs }) =>
    maxTimeoutMs !== null && (record.timeoutMs ?? (record.workload.kind === "service" ? Infinity : 0)) > maxTimeoutMs;
  const isHeld = (queue) => queue.maxRunningApps === 0 || asksTooLong(queue);
  if (record.progress.containersMade === 0 && lineageOf(record, ledger.settings).some(isHeld)) return false;
  return Object.entries(amounts(record.resources)).every(([name, amount]) =>
    maximaOf(ledger, record, name).every(({ max, perUser }) => amount <= Math.min(max, perUser)),
  );
}

/** Just before a container enters the ledger. */
export function auditLimits(ledger, container) {
  const app = ledger.apps.get(container.appId);
  const { record } = app;
  const others = [...ledger.apps.values()].filter((other) => other !== app);
  const held = (wanted) =>
    [container, ...ledger.containers.values()]
      .filter(({ appId }) => wanted(ledger.apps.get(appId).record))
      .map(({ resources }) => resources);
  // A replacement may use the part of the maximum that its predecessor is about to free.
  const takesOver = [...app.containers].some((other) => other.superseded && other.index === container.index);
  for (const name of takesOver ? [] : Object.keys(amounts(container.resources))) {
    for (const { queue, max, perUser } of maximaOf(ledger, record, name)) {
      const all = held((other) => isIn(other, queue));
      const own = held((other) => isIn(other, queue) && other.user === record.user);
      assert.ok(totalOf(all, name) <= max, `${queue.path} is above its maximum of ${name}`);
      assert.ok(totalOf(own, name) <= perUser, `${record.user} is above the maxPerUser of ${name} in ${queue.path}`);
    }
  }
  if (container.number > 1) return;
  for (const queue of lineageOf(record, ledger.settings)) {
    const running = others.map((other) => other.record).filter((r) => isIn(r, queue) && r.progress.containersMade > 0);
    const own = running.filter(({ user }) => user === record.user);
    assert.ok(running.length < (queue.maxRunningApps ?? Infinity), `${queue.path} runs too many applications`);
    assert.ok(own.length < (queue.maxRunningAppsPerUser ?? Infinity), `${record.user} runs too many applications`);
    assert.ok((record.timeoutMs ?? 0) <= (queue.maxTimeoutMs ?? Infinity), `${record.id} has too long a timeout`);
  }
}

/** After every commit: the counts that the limits go by, and that no application outlives what its queue gave it. */
export function auditConsumers({ ledger, isBehind, nextTimerAt = Infinity }, now) {
  const apps = [...ledger.apps.values()];
  for (const consumer of new Set(apps.flatMap((app) => app.userShare.consumers))) {
    const own = apps.filter(({ record }) => isIn(record, consumer) && (consumer.user ?? record.user) === record.user);
    assert.equal(consumer.runningApps, own.filter(({ record }) => record.progress.containersMade > 0).length);
  }
  for (const { record, instances } of apps) {
    const limits = lineageOf(record, ledger.settings);
    assert.equal(
      instances.priority,
      Math.min(record.priority, ...limits.map((queue) => queue.maxPriority ?? Infinity)),
    );
    const { since = now, ms = Infinity } = record.queueTimeout ?? {};
    // A new server runs the timers that are overdue when it is first told the time.
    assert.ok(
      record.outcome || isBehind || Math.min(now, nextTimerAt - 1) < since + ms,
      `${record.id} has outlived its queue's maxTimeout`,
    );
    const allowedMs = Math.min(...limits.map((queue) => queue.maxTimeoutMs ?? Infinity));
    assert.ok(ms >= allowedMs, `${record.id} is given less time than its queue allows`);
  }
}
