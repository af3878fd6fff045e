// A Mesos framework that runs some tasks, each on the rack that has had the fewest.
//   node spread.mjs http://127.0.0.1:8088 6 'echo hello from $CREEL_RACK'
// With tokens on, set CREEL_TOKEN.

const [server, count, command] = process.argv.slice(2);
if (!command || !/^[1-9]\d*$/.test(count)) {
  console.error("usage: node spread.mjs SERVER_URL TASK_COUNT COMMAND");
  process.exit(2);
}
const size = { cpus: 0.5, mem: 128 };
const headers = { "content-type": "application/json" };
if (process.env.CREEL_TOKEN) headers.authorization = `Basic ${btoa(`spread:${process.env.CREEL_TOKEN}`)}`;

let framework_id;
let wanted = Number(count);
let finished = 0;
/** Offers hold nothing back from others, so it keeps them until it can use them. */
const offers = new Map();
const tasksOnRack = new Map();
const rackOfTask = new Map();

async function call(type, payload) {
  const body = JSON.stringify({ framework_id, type, [type.toLowerCase()]: payload });
  const response = await fetch(`${server}/api/v1/scheduler`, { method: "POST", headers, body });
  if (!response.ok) throw new Error(`${type}: ${await response.text()}`);
  return response;
}

/** RecordIO: each event's length in bytes, a new line, and the event. */
async function* eventsIn(stream) {
  let bytes = Buffer.alloc(0);
  for await (const chunk of stream) {
    bytes = Buffer.concat([bytes, chunk]);
    for (let start = bytes.indexOf("\n") + 1; start > 0; start = bytes.indexOf("\n") + 1) {
      const end = start + Number(bytes.subarray(0, start));
      if (bytes.length < end) break;
      yield JSON.parse(bytes.subarray(start, end));
      bytes = bytes.subarray(end);
    }
  }
}

function attributesOf(offer) {
  const shown = ({ text, scalar, ranges }) =>
    text?.value ?? scalar?.value ?? `[${ranges.range.map(({ begin, end }) => `${begin}-${end}`)}]`;
  return Object.fromEntries(offer.attributes.map((attribute) => [attribute.name, shown(attribute)]));
}

const rackOf = (offer) => attributesOf(offer).rackid;
const amountOf = (offer, name) => offer.resources.find((resource) => resource.name === name)?.scalar.value ?? 0;
const hasRoom = (offer) => Object.entries(size).every(([name, amount]) => amountOf(offer, name) >= amount);

async function launchWhereEven() {
  for (const offer of offers.values()) {
    const rack = rackOf(offer);
    if (wanted === 0) return;
    if (tasksOnRack.get(rack) > Math.min(...tasksOnRack.values())) continue;
    const task = {
      name: command,
      task_id: { value: `task-${rackOfTask.size}` },
      agent_id: offer.agent_id,
      resources: Object.entries(size).map(([name, value]) => ({ name, type: "SCALAR", scalar: { value } })),
      command: { value: command },
    };
    wanted--;
    offers.delete(offer.id.value);
    rackOfTask.set(task.task_id.value, rack);
    tasksOnRack.set(rack, tasksOnRack.get(rack) + 1);
    console.log(`${task.task_id.value} goes to ${offer.hostname} ${JSON.stringify(attributesOf(offer))}`);
    const operations = [{ type: "LAUNCH", launch: { task_infos: [task] } }];
    await call("ACCEPT", { offer_ids: [offer.id], operations, filters: { refuse_seconds: 0 } });
    return launchWhereEven();
  }
}

const stream = await call("SUBSCRIBE", { framework_info: { user: process.env.USER ?? "", name: "spread" } });
headers["mesos-stream-id"] = stream.headers.get("mesos-stream-id");

for await (const event of eventsIn(stream.body)) {
  if (event.type === "ERROR") throw new Error(event.error.message);
  if (event.type === "SUBSCRIBED") framework_id = event.subscribed.framework_id;
  if (event.type === "RESCIND") offers.delete(event.rescind.offer_id.value);
  if (event.type === "OFFERS") {
    for (const offer of event.offers.offers) {
      if (!hasRoom(offer)) await call("DECLINE", { offer_ids: [offer.id] });
      else {
        offers.set(offer.id.value, offer);
        if (!tasksOnRack.has(rackOf(offer))) tasksOnRack.set(rackOf(offer), 0);
      }
    }
    await launchWhereEven();
  }
  if (event.type === "UPDATE") {
    const { task_id, agent_id, uuid, state, reason, message = "" } = event.update.status;
    if (uuid) await call("ACKNOWLEDGE", { task_id, agent_id, uuid });
    if (state === "TASK_RUNNING") continue;
    console.log(`${task_id.value} ${state} ${message}`);
    // Other work took the room first, so another task has to take this one's place.
    if (reason === "REASON_INVALID_OFFERS") {
      const rack = rackOfTask.get(task_id.value);
      tasksOnRack.set(rack, tasksOnRack.get(rack) - 1);
      wanted++;
      await launchWhereEven();
      continue;
    }
    if (state !== "TASK_FINISHED") process.exitCode = 1;
    if (++finished === Number(count)) await call("TEARDOWN");
  }
}
