import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { printedPids } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { followLog, startTeam } from "../support/team.ts";
import { WebHdfs } from "../support/webhdfs.ts";
import { entries, job } from "../support/yarn-rest.ts";
import { failure } from "../support/yarn-rpc.ts";

const box = new Sandbox();
const groups = { data: ["ana", "bo"], leads: ["di"] };
const queues = {
  default: {},
  lab: { admins: ["@leads"] },
  "lab.etl": { submit: ["@data"], maxPriority: 10 },
  "lab.adhoc": {},
  "lab.leads": { submit: ["di"] },
  labs: {},
  private: { submit: ["ana"] },
};
const refused = "403 AccessControlException";
let team;
let admin;
const as = {};

beforeAll(async () => {
  team = await startTeam(box, { groups, queues });
  admin = new WebHdfs(box, "admin", box.token);
  for (const user of ["ana", "bo", "cy", "di", "data", "@data"]) as[user] = await team.newUser(user);
});
afterEach(() => team.reload());
afterAll(() => box.close());

async function logReaders(id: string) {
  const [container] = await box.containers(id);
  const readers = [];
  for (const [user, { token }] of Object.entries(as)) {
    const { status } = await box.request("GET", `/creel/v1/containers/${container.id}/logs`, { token });
    if (status === 200) readers.push(user);
  }
  return readers;
}

describe("an application's ACLs", () => {
  const withAcls = (acls, command = "true") => job(command, { spec: { "application-acls": entries(acls) } });

  test.each([
    [" data", ["ana", "bo", "cy"]],
    ["data", ["cy", "data"]],
    ["@data leads", ["cy", "di", "@data"]],
  ])("%j keeps users and groups apart", async (acl, readers) => {
    const id = await as.cy.rest.submit(withAcls({ VIEW_APP: acl }));
    await box.finished(id);
    expect(await logReaders(id)).toEqual(readers);
  });

  test("a group may change it over RPC, its AM is told the list, and an unknown group is refused", async () => {
    const rpc = await as.cy.rpc();
    const am = await rpc.unmanagedAm({ launch: { acls: [{ access: 2, who: "di data" }] } });
    expect(am.registered.acls.map(({ who }) => who)).toEqual([" ", "di data"]);
    await expect(as.data.api("POST", `/apps/${am.id}/kill`)).rejects.toThrow(/^403/);
    await as.bo.api("POST", `/apps/${am.id}/kill`);
    await expect(rpc.submit("true", { launch: { acls: [{ access: 1, who: " data,ops" }] } })).rejects.toMatchObject(
      failure("YarnException", /groups "ops", which creel.yaml does not have/),
    );
  });

  test("a reload changes the members at once, also for a log that is being followed", async () => {
    const gate = box.gate();
    const id = await as.cy.rest.submit(withAcls({ VIEW_APP: " data" }, `echo 1; ${gate.wait}; echo later`));
    await printedPids(box, id);
    const [kept, lost] = [await followLog(box, id, as.ana.token), await followLog(box, id, as.bo.token)];
    await team.reload({ groups: { ...groups, data: ["ana", "di"] } });
    gate.open();
    expect([await kept.rest, await lost.rest]).toEqual(["1\nlater\n", "cut"]);
    expect(await logReaders(id)).toEqual(["ana", "cy", "di"]);
  });
});

describe("the file store", () => {
  test("a folder's group passes to what is made in it, and its members and their jobs get the middle digit", async () => {
    await admin.must("MKDIRS", "/team", { permission: "770" });
    await admin.must("SETOWNER", "/team", { group: "data" });
    await as.ana.files.write("/team/sub/plan", "shared", { permission: "640" });
    expect(await as.bo.files.status("/team/sub/plan")).toMatchObject({ owner: "ana", group: "data" });
    expect(await as.bo.files.read("/team/sub/plan")).toBe("shared");
    expect(await as.bo.files.outcome("GETCONTENTSUMMARY", "/team")).toBe("200");
    expect(await as.bo.files.outcome("APPEND", "/team/sub/plan")).toBe(refused);
    for (const user of ["cy", "data", "@data"])
      expect(await as[user].files.outcome("OPEN", "/team/sub/plan")).toBe(refused);

    const reading = { command: "cat plan", files: [{ source: "webhdfs:///team/sub/plan" }] };
    const [member, stranger] = [await box.submit(reading, as.bo.token), await box.submit(reading, as.cy.token)];
    await box.finished(member);
    expect(await box.log(member)).toBe("shared");
    expect(JSON.stringify(await box.finished(stranger))).toContain("Permission denied");

    await team.reload({ groups: { ...groups, data: ["ana"] } });
    expect(await as.bo.files.outcome("OPEN", "/team/sub/plan")).toBe(refused);
  });

  test("only its owner changes a file's group, and only to one of their own", async () => {
    await as.ana.files.write("/tmp/mine", "");
    const chgrp = (user: string, group: string) => as[user].files.outcome("SETOWNER", "/tmp/mine", { group });
    for (const group of ["leads", "dta", "ana"]) expect(await chgrp("ana", group)).toBe(refused);
    expect(await chgrp("bo", "data")).toBe(refused);
    expect([await chgrp("ana", "data"), await chgrp("ana", "supergroup")]).toEqual(["200", "200"]);
  });

  test("a label, and the default group, open nothing when a group of that name comes into being", async () => {
    for (const name of ["default", "labelled"]) await admin.write(`/old/${name}`, "secret", { permission: "660" });
    await admin.must("SETOWNER", "/old/labelled", { group: "ops" });
    await team.reload({ groups: { ...groups, supergroup: ["cy"], ops: ["cy"] } });
    for (const name of ["default", "labelled"])
      expect((await as.cy.files.send("OPEN", `/old/${name}`)).message).toMatch(/denied.*only a label/);
    await admin.must("SETOWNER", "/old/labelled", { group: "ops" });
    expect(await as.cy.files.read("/old/labelled")).toBe("secret");
  });
});

describe("a queue's admins", () => {
  const start = async (queue: string, more = {}) => {
    const id = await box.submit(
      { command: "echo $$; exec sleep 100", resources: { cpus: 0.1 }, queue, ...more },
      as.ana.token,
    );
    await printedPids(box, id);
    return id;
  };
  const change = (id: string, what: string, body) => as.di.rest.send("PUT", `/apps/${id}/${what}`, body);

  test("view, reprioritise and kill what is in it or below it, and get nothing else", async () => {
    const [id, elsewhere] = [await start("lab.etl", { type: "service" }), await start("labs")];
    expect([await logReaders(id), await logReaders(elsewhere)]).toEqual([["ana", "di"], ["ana"]]);
    expect((await change(id, "priority", { priority: 7 })).status).toBe(200);
    const timeout = { type: "LIFETIME", expiryTime: "2099-01-01T00:00:00.000+0000" };
    expect((await change(id, "timeout", { timeout })).message).toMatch(/only kill, move or reprioritise/);
    const [container] = await box.containers(id);
    for (const [method, path, body] of [
      ["GET", `/apps/${id}/spec`],
      ["GET", `/apps/${id}/outputs`],
      ["POST", `/apps/${id}/scale`, { instances: 5 }],
      ["POST", `/containers/${container.id}/execs`, { command: ["id"] }],
      ["POST", `/apps/${elsewhere}/kill`],
    ])
      await expect(as.di.api(method, path, body), path).rejects.toThrow(/^403/);
    await as.di.api("POST", `/apps/${id}/kill`);
    expect(await box.finished(id)).toMatchObject({ state: "killed", priority: 7 });
    await box.kill(elsewhere);
  });

  test("move an application only where both they and its owner may go", async () => {
    const id = await start("lab.etl");
    const move = async (queue: string) => (await change(id, "queue", { queue })).status;
    expect([await move("lab.leads"), await move("private")]).toEqual([403, 403]);
    expect([await move("lab.adhoc"), await move("lab.etl"), await move("default")]).toEqual([200, 200, 200]);
    expect(await move("lab.etl")).toBe(403);
    await box.kill(id);
  });

  test("do not pass that right on to their jobs", async () => {
    const own = await box.submit({ command: 'echo "$CREEL_TOKEN"; exec sleep 100' }, as.di.token);
    await expect.poll(() => box.log(own).catch(() => "")).toMatch(/\n/);
    expect(await box.api("GET", "/caller", undefined, (await box.log(own)).trim())).toMatchObject({
      groups: ["leads"],
      adminOf: [],
    });
    expect(await as.di.api("GET", "/caller")).toMatchObject({ role: "user", adminOf: ["lab"] });
    await box.kill(own);
  });

  test("are shown with the groups' rights to YARN's tools", async () => {
    const rightsOf = async (user: string) => {
      const { queues } = await (await as[user].rpc()).call("getQueueUserAcls");
      return ["root.lab.etl", "root.labs"].map((path) => queues.find(({ name }) => name === path).rights);
    };
    expect(await Promise.all(["bo", "di", "@data"].map(rightsOf))).toEqual([
      [[1], [1]],
      [[2], [1]],
      [[], [1]],
    ]);
    const report = JSON.stringify(await as.cy.rest.get("/scheduler"));
    expect(report).toContain('"SUBMIT_APP","accessControlList":" data"');
    expect(report).toContain('"ADMINISTER_QUEUE","accessControlList":" leads"');
  });
});
