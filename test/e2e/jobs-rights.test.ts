import { expect, test } from "vitest";
import { CreelClient } from "../../src/client/index.ts";
import { scheduled, service } from "../support/jobs.ts";
import { newSandbox } from "../support/processes.ts";
import { startWithTokens } from "../support/secrets.ts";

test("with tokens, anybody sees a job, only its owner deploys it, and an admin may do the rest", async () => {
  const box = newSandbox();
  const tokens = await startWithTokens(box);
  const [ana, bo, admin] = [box.token, await tokens.tokenOf("bo"), tokens.admin].map(
    (token) => new CreelClient({ url: box.url, token }),
  );
  for (const WORD of ["hush", "hush2"])
    await ana.waitForRollout((await ana.jobs.deploy(service({ env: { WORD } }))).job.app);
  await ana.jobs.deploy(scheduled({ env: { WORD: "hush" } }));
  const facts = async () => JSON.stringify(await bo.jobs.list(), (key, value) => (key === "usage" ? undefined : value));
  const before = await facts();
  expect(before).toContain('"name":"web"');
  expect(before).not.toContain("hush");

  for (const attempt of [
    ...[bo, admin].flatMap(({ jobs }) => [() => jobs.deploy(service()), () => jobs.plan(service())]),
    () => bo.jobs.version("web", 1),
    () => bo.restart("web"),
    () => bo.scale("web", 2),
    () => bo.kill("web"),
    ...["rollback", "promote", "remove"].map((action) => () => bo.jobs[action]("web")),
    ...["run", "pause", "resume", "remove"].map((action) => () => bo.jobs[action]("report")),
  ])
    await expect(attempt(), String(attempt)).rejects.toMatchObject({ code: "forbidden" });
  expect(await facts()).toBe(before);
  expect(await bo.jobs.list({ user: "bo" })).toEqual([]);

  expect((await admin.jobs.version("web", 2)).changes).toEqual([{ key: "env.WORD", before: "hush", after: "hush2" }]);
  expect(await admin.waitForRollout(await admin.restart("web"))).toMatchObject({ result: "succeeded" });
  expect(await admin.jobs.rollback("web")).toMatchObject({ user: "ana", version: 1 });
  expect(await admin.wait((await admin.jobs.run("report")).appId)).toMatchObject({ user: "ana", state: "succeeded" });

  // A name is the caller's own application first.
  const own = await bo.submit({ name: "web", command: "true" });
  expect(await bo.wait("web")).toMatchObject({ id: own.id });
  // A trial that has ended does not hide the job from a change.
  await ana.wait((await ana.submit({ name: "web", command: "true" })).id);
  expect(await ana.scale("web", 2)).toMatchObject({ job: "web" });
  expect(await box.api("POST", "/apps/web/scale", { instances: 1 })).toMatchObject({ job: "web" });
});

test("a rollback to a version whose secret has been removed is refused", async () => {
  const box = newSandbox();
  await startWithTokens(box);
  const client = new CreelClient({ url: box.url, token: box.token });
  const { jobs } = client;
  await client.setSecret("OLD_KEY", "hush");
  await jobs.deploy(scheduled({ secrets: ["OLD_KEY"] }));
  await jobs.deploy(scheduled());
  await client.removeSecret("OLD_KEY");
  await expect(jobs.rollback("report")).rejects.toThrow(/OLD_KEY/);
  expect(await jobs.get("report")).toMatchObject({ version: 2 });
});
