import { afterAll, beforeAll, expect, test } from "vitest";
import { Sandbox } from "../support/sandbox.js";
import { entries, job, startCluster, YarnRest } from "../support/yarn-rest.ts";

const sandbox = new Sandbox();
const as = {};
beforeAll(async () => {
  as.admin = (await startCluster(sandbox, { auth: "token" })).rest;
  for (const user of ["ana", "bo", "cy", "di"]) {
    const { token } = await sandbox.api("POST", "/tokens", { user });
    as[user] = new YarnRest(sandbox.url, { authorization: `Basic ${btoa(`anyone:${token}`)}` });
  }
});
afterAll(() => sandbox.close());

const withAcls = (acls) => job("echo private; sleep 300", { spec: { "application-acls": entries(acls) } });

test.each([
  ...["/", "/cluster", "/cluster/app/x", "/node/containerlogs/x/ana", "/node/containerlogs/x/ana/stdout"],
  ...["", "/apps", "/nosuch", "/reservation/list"].map((path) => `/ws/v1/cluster${path}`),
])("without a token, %s is a challenge, whatever name is claimed", async (path) => {
  const headers = { accept: "application/xml", cookie: 'hadoop.auth="u=ana&p=ana&t=simple"' };
  const response = await fetch(`${sandbox.url}${path}?user.name=ana`, { headers, redirect: "manual" });
  expect([response.status, response.headers.get("www-authenticate")]).toEqual([401, 'Basic realm="Creel"']);
  expect(await response.text()).toContain("<RemoteException><exception>AuthorizationException");
});

test("user.name still sets a cookie, but neither changes who the caller is", async () => {
  const { id, headers } = await as.bo.offer(job("true"), "?user.name=ana");
  expect(headers.get("set-cookie")).toContain('hadoop.auth="u=bo&');
  expect((await as.bo.ended(id)).user).toBe("bo");
  expect((await as.bo.send("GET", "/userinfo", undefined, { cookie: 'hadoop.auth="u=ana"' })).json.requestedUser).toBe(
    "bo",
  );
});

test("ACLs decide who else may read the logs and who may make changes", async () => {
  const id = await as.ana.launch(withAcls({ VIEW_APP: "bo", MODIFY_APP: "cy " }));
  const app = await as.di.app(id);
  for (const user of ["ana", "bo", "cy", "admin"]) await expect.poll(() => as[user].log(app)).toBe("private\n");
  for (const file of ["stdout", ""]) expect(await as.di.log(app, file)).toContain("ForbiddenException");

  const changes = {
    priority: { priority: 5 },
    queue: { queue: "etl" },
    timeout: { timeout: { type: "LIFETIME", expiryTime: "2099-01-01T00:00:00.000+0000" } },
    state: { state: "KILLED" },
  };
  const statuses = async (user) => {
    const seen = [];
    for (const [what, body] of Object.entries(changes))
      seen.push((await as[user].send("PUT", `/apps/${id}/${what}`, body)).status);
    return seen;
  };
  for (const user of ["bo", "di"]) expect(await statuses(user)).toEqual([403, 403, 403, 403]);
  expect(await statuses("cy")).toEqual([200, 200, 200, 202]);
  expect(await as.ana.ended(id)).toMatchObject({ state: "KILLED", priority: 5, queue: "root.etl" });
});

test("an ACL that names a group is refused", async () => {
  expect(await as.ana.offer(withAcls({ VIEW_APP: "bo ops" }))).toMatchObject({
    status: 400,
    message: expect.stringContaining('VIEW_APP names the groups "ops"'),
  });
});

test("an id can be submitted again only by its owner", async () => {
  const again = job("true", { "application-id": await as.ana.submit(job("true")) });
  expect([(await as.ana.offer(again)).status, (await as.bo.offer(again)).status]).toEqual([202, 403]);
});
