import { expect, test } from "vitest";
import { siblings } from "../support/hadoop-conf.ts";
import { eventually, job, YarnRest } from "../support/yarn-rest.ts";
import { capacitySite, fairSite, groupsByUser, startBoth } from "./support/both-clusters.ts";

const users = [...Object.keys(groupsByUser), "ed", "yarn"];

/** One user's requests to either ResourceManager. Their AM is unmanaged, so nothing is launched. */
function client(rest: YarnRest, query = "") {
  const state = async (id) => (await rest.get(`/apps/${id}${query}`)).app;
  return {
    /** Undefined where the application is refused, whether at once or a moment later. */
    async submit(queue) {
      const { id, status } = await rest.offer(job("true", { queue, "unmanaged-AM": true }), query);
      expect([202, 400, 401, 403]).toContain(status);
      if (status !== 202) return undefined;
      await eventually(async () => expect((await state(id)).state).toMatch(/ACCEPTED|FAILED/));
      const app = await state(id);
      return app.state === "FAILED" ? undefined : { id, queue: app.queue.replace(/^root\./, "") };
    },
    kill: async (id) => (await rest.send("PUT", `/apps/${id}/state${query}`, { state: "KILLED" })).status < 300,
  };
}

async function clientsOf(files) {
  const { box, hadoop } = await startBoth(files, "token");
  const [yarn, creel] = [{}, {}];
  for (const user of users) {
    const { token } = await box.api("POST", "/tokens", { user });
    yarn[user] = client(new YarnRest(hadoop.url), `?user.name=${user}`);
    creel[user] = client(new YarnRest(box.url, { authorization: `Bearer ${token}` }));
  }
  return { yarn, creel };
}

/** Where each user's work lands, by the queue that it names. */
async function admissions(clients, queues) {
  const found = {};
  for (const user of users)
    for (const queue of queues) {
      const app = await clients[user].submit(queue);
      found[`${user} to ${queue ?? "no queue"}`] = app?.queue ?? "refused";
      if (app) await clients[user].kill(app.id);
    }
  return found;
}

/** `expected` turns YARN's answer into Creel's, for the differences that docs/reference/moving-from-yarn.md lists. */
async function compare({ yarn, creel }, queues, expected = (_case, queue) => queue) {
  const [theirs, ours] = await Promise.all([admissions(yarn, queues), admissions(creel, queues)]);
  expect(ours).toEqual(Object.fromEntries(Object.entries(theirs).map(([key, queue]) => [key, expected(key, queue)])));
  return theirs;
}

async function killers(clients, owner, queue) {
  const found = [];
  for (const user of users) {
    const { id } = await clients[owner].submit(queue);
    if (await clients[user].kill(id)) found.push(user);
    else await clients[owner].kill(id);
  }
  return found;
}

const tree = {
  ...siblings({ default: 20, data: 20, org: 30, users: 20, stopped: 10, idle: 0 }),
  ...siblings({ etl: 50, adhoc: 50 }, "root.org"),
  ...siblings({ ana: 50, j_dot_doe: 50 }, "root.users"),
  "root.acl_submit_applications": " ",
  "root.acl_administer_queue": " ops",
  "root.default.acl_submit_applications": "*",
  "root.data.acl_submit_applications": " data",
  "root.org.acl_submit_applications": "cy",
  "root.org.acl_administer_queue": "bo",
  "root.org.etl.acl_submit_applications": "ana guests",
  "root.users.acl_submit_applications": "j.doe staff",
  "root.stopped.acl_submit_applications": "*",
  "root.stopped.state": "STOPPED",
  "root.idle.acl_submit_applications": "*",
  "root.data.user-limit-factor": 0.5,
  "root.data.minimum-user-limit-percent": 50,
};
const queues = [
  undefined,
  "default",
  "root.default",
  "data",
  "etl",
  "root.org.adhoc",
  "ana",
  "org",
  "stopped",
  "idle",
  "nowhere",
];
const override = { "queue-mappings-override.enable": true };

test("queue mappings admit the same users to the same queues, and the same users may kill their work", async () => {
  const mappings = "u:ed:etl,g:ops:adhoc,g:guests:users.%user,g:staff:%primary_group";
  const both = await clientsOf(capacitySite({ ...tree, "queue-mappings": mappings }));
  expect(await compare(both, queues)).toMatchObject({
    "ana to no queue": "data",
    "bo to default": "default",
    "j.doe to no queue": "users.j_dot_doe",
    "ed to no queue": "refused",
    "ed to root.default": "default",
    "ana to etl": "org.etl",
    "ana to nowhere": "refused",
    "ana to idle": "refused",
  });
  for (const clients of [both.yarn, both.creel]) {
    expect(await killers(clients, "ana", "etl")).toEqual(["ana", "bo", "di", "yarn"]);
    expect(await killers(clients, "ana", "data")).toEqual(["ana", "di", "yarn"]);
  }
});

test("so do mappings that override the queue that a job names", async () => {
  const mappings = "u:ed:etl,u:cy:%user,g:ops:adhoc,g:guests:users.%user,g:staff:%secondary_group";
  const both = await clientsOf(capacitySite({ ...tree, ...override, "queue-mappings": mappings }));
  expect(await compare(both, queues)).toMatchObject({
    "bo to nowhere": "data",
    "di to org": "org.adhoc",
    "ed to root.default": "refused",
    "yarn to root.default": "default",
  });
});

test("so do JSON rules, with one queue in place of those that YARN makes on demand", async () => {
  const everyone = { type: "user", matches: "*" };
  const rules = [
    { type: "group", matches: "guests", policy: "reject" },
    { ...everyone, policy: "specified" },
    { type: "group", matches: "ops", policy: "setDefaultQueue", value: "root.org.etl" },
    { ...everyone, policy: "primaryGroup", create: false },
    { type: "group", matches: "staff", policy: "user", parentQueue: "root.users", fallbackResult: "skip" },
    { type: "group", matches: "staff", policy: "user", parentQueue: "root.pool" },
    { type: "user", matches: "ed", policy: "user", fallbackResult: "reject" },
    { ...everyone, policy: "defaultQueue" },
  ];
  const both = await clientsOf(
    capacitySite({
      ...tree,
      ...override,
      ...siblings({ default: 20, data: 20, org: 20, users: 20, stopped: 10, idle: 0, pool: 10 }),
      "root.pool.auto-create-child-queue.enabled": true,
      "root.pool.leaf-queue-template.capacity": 10,
      "root.pool.acl_submit_applications": "cy",
      "mapping-rule-format": "json",
      "mapping-rule-json": JSON.stringify({ rules }),
    }),
  );
  expect(await compare(both, queues, (_, queue) => queue.replace(/^pool\..*/, "pool.others"))).toMatchObject({
    "ana to nowhere": "data",
    "cy to no queue": "pool.cy",
    "di to no queue": "org.etl",
    "ed to no queue": "refused",
    "j.doe to etl": "refused",
  });
});

const acls = (submit, administer = " ") =>
  `<aclSubmitApps>${submit}</aclSubmitApps><aclAdministerApps>${administer}</aclAdministerApps>`;
const fairTree = (rootUsers) => `<queue name="root">${acls(rootUsers, " ops")}
  <queue name="default">${acls("*")}</queue>
  <queue name="data">${acls(" data")}</queue>
  <queue name="cy">${acls("cy")}</queue>
  <queue name="org">${acls("cy", "bo")}<queue name="etl">${acls("ana guests")}</queue></queue>
  <queue name="users" type="parent">${acls("j.doe staff")}<queue name="j_dot_doe"/></queue>
</queue>`;
const fairQueues = [undefined, "default", "root.default", "data", "org.etl", "root.cy", "nowhere"];

test("the FairScheduler's placement policy admits the same users, but for the names that only Creel looks up", async () => {
  const policy = `<queuePlacementPolicy>
    <rule name="specified" create="false"/><rule name="user" create="false"/><rule name="secondaryGroupExistingQueue"/>
    <rule name="nestedUserQueue"><rule name="default" queue="users" create="false"/></rule><rule name="reject"/>
  </queuePlacementPolicy>`;
  const both = await clientsOf(fairSite(fairTree(" ") + policy));
  expect(await compare(both, fairQueues, (_, queue) => queue.replace(/^users\.di$/, "users.others"))).toMatchObject({
    "bo to nowhere": "data",
    "cy to no queue": "cy",
    "di to no queue": "users.di",
    "j.doe to default": "users.j_dot_doe",
    "ed to no queue": "refused",
  });
  const landings = (queue) =>
    Promise.all([both.yarn, both.creel].map(async ({ ana }) => (await ana.submit(queue))?.queue));
  expect(await landings("org")).toEqual([undefined, "data"]);
  expect(await landings("etl")).toEqual(["data", "org.etl"]);
  for (const clients of [both.yarn, both.creel])
    expect(await killers(clients, "ana", "org.etl")).toEqual(["ana", "bo", "di", "yarn"]);
});

test("so does its default policy, with one queue in place of those that YARN makes on demand", async () => {
  const both = await clientsOf(fairSite(fairTree("ana")));
  expect(await compare(both, fairQueues, (_, queue) => queue.replace(/^(ana|di|nowhere)$/, "others"))).toMatchObject({
    "ana to no queue": "ana",
    "ana to nowhere": "nowhere",
    "bo to no queue": "refused",
    "cy to no queue": "cy",
  });
});
