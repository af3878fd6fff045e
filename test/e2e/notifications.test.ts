import Sqlite from "better-sqlite3";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { example } from "../compat/support/manual/examples.ts";
import { hour, ShiftedClock } from "../support/clock.ts";
import { newSandbox } from "../support/processes.ts";
import { deadAddress, scriptedServer } from "../support/scripted-server.ts";

const secret = "s3cr3t";

/** Each target is a path of one webhook, which answers as `answers` says for that name, or with 200. */
async function startCluster(names: string[], answers = {}, { hasAgent = true } = {}) {
  const box = newSandbox();
  const hook = await scriptedServer((request) => {
    request.at = performance.now();
    return (answers[request.url.split("/")[1]] ?? (() => ({})))(request);
  });
  const configure = (listed: string[], more = {}) => {
    const targets = Object.fromEntries(listed.map((name) => [name, { url: `${hook.url}/${name}/${secret}` }]));
    return box.write("creel.yaml", JSON.stringify({ notifications: { ...targets, ...more } }));
  };
  const flags = ["--config", configure(names)];
  const startServer = (options?: object) => box.startServer(flags, options);
  const server = await startServer();
  if (hasAgent) await box.startAgent();
  const requests = (name: string) => hook.requests.filter(({ url }) => url.startsWith(`/${name}/`));
  const bodies = (name: string) => requests(name).map(({ body }) => JSON.parse(body));
  const received = async (name: string, count: number) => {
    await expect.poll(() => requests(name).length).toBeGreaterThanOrEqual(count);
    return bodies(name);
  };
  /** An application that ends at once, and needs no node. */
  const tell = async (to: string, name = "job") =>
    (await box.kill(await box.submit({ name, command: "sleep 600", notify: { to, on: ["finished"] } }))).id;
  const reload = (...settings: Parameters<typeof configure>) => {
    configure(...settings);
    return box.api("POST", "/config/reload");
  };
  const metrics = async () => (await box.request("GET", "/metrics")).text;
  return { box, hook, server, startServer, requests, bodies, received, tell, reload, metrics };
}

test("a team is told of failed and finished runs, rollbacks, crash loops and missed times", async () => {
  const targets = Object.keys(parse(example.notificationTargets).notifications);
  const { box, server, startServer, received, bodies } = await startCluster([
    ...targets,
    "ends",
    "web",
    "loop",
    "cron",
  ]);
  const loop = await box.submit({ type: "service", command: "exit 7", notify: { to: "loop" } });

  await box.run({ command: "true", notify: { to: "team-chat" } });
  const failed = await box.run({ ...parse(example.notifyingJob), command: "false" });
  const url = `${box.url}/ui/apps/${failed.id}`;
  const shown = JSON.parse(example.notificationBody);
  const text = `Creel: \`report (dr.\u200bwho) ${shown.message}\`\n${url}`;
  const own = { id: expect.any(String), at: expect.any(String), user: failed.user, appId: failed.id };
  expect(await received("team-chat", 1)).toEqual([{ ...shown, ...own, url, text, content: text }]);

  await box.run({ command: "true", notify: { to: "ends", on: ["finished"] } });
  expect(await received("ends", 1)).toMatchObject([{ kind: "finished", message: "has succeeded" }]);

  const web = { type: "service", command: "sleep 600", health: { command: "true" }, notify: { to: "web" } };
  const { appId } = (await box.api("PUT", "/jobs/web", web)).job;
  await expect.poll(async () => (await box.app(appId)).rollout?.state).toBe("succeeded");
  await box.api("PUT", "/jobs/web", { ...web, health: { command: "false", startWithin: "200ms" } });
  const why = /from version 2 to 1: .*the check's command exited with code 1/;
  expect(await received("web", 1)).toMatchObject([{ kind: "rolledBack", appId, message: expect.stringMatching(why) }]);

  expect(await received("loop", 1)).toMatchObject([{ kind: "crashLoop", appId: loop }]);
  await box.kill(loop);

  await box.api("PUT", "/jobs/hourly", { command: "true", schedule: { cron: "0 * * * *" }, notify: { to: "cron" } });
  await server.kill("SIGTERM");
  await startServer(new ShiftedClock(box).options(3 * hour));
  const missed = { kind: "missed", name: "hourly", appId: null, url: `${box.url}/ui/jobs/hourly` };
  expect(await received("cron", 1)).toMatchObject([missed]);
  expect(bodies("team-chat")).toHaveLength(1);
});

test("a target that hangs delays no other, and gets all in order after a SIGKILL of the server", async () => {
  const answers = { slow: () => undefined };
  const cluster = await startCluster(["slow", "quick"], answers, { hasAgent: false });
  const { box, server, startServer, received, tell, metrics } = cluster;
  const ids = [await tell("slow"), await tell("slow"), await tell("slow")];
  await received("slow", 1);
  await tell("quick");
  await received("quick", 1);
  await server.printed(/could not notify slow: it did not answer within 10 s/);
  await expect.poll(metrics).toContain('creel_notifications_waiting{target="slow"} 3');

  await server.kill("SIGKILL");
  const tries = cluster.bodies("slow");
  answers.slow = () => ({});
  await startServer();
  const delivered = (await received("slow", tries.length + 3)).slice(tries.length);
  expect(delivered.map(({ appId }) => appId)).toEqual(ids);
  expect(delivered[0]).toEqual({ ...tries[0], url: `${box.url}/ui/apps/${ids[0]}` });
  expect(new Set(delivered.map(({ id }) => id)).size).toBe(3);
  await expect.poll(metrics).toContain('creel_notifications_waiting{target="slow"} 0');
  expect(cluster.bodies("quick")).toHaveLength(1);
});

test("failures are waited out, a refused body is dropped, and no message has the URL", async () => {
  const replies = [
    { status: 429, headers: { "retry-after": "3" } },
    { status: 302, headers: { location: "/other/" } },
  ];
  const answers = {
    busy: () => replies.shift() ?? {},
    picky: ({ body }) => ({ status: /bad/.test(body) ? 400 : 204 }),
  };
  const names = ["busy", "picky", "gone"];
  const cluster = await startCluster(names, answers, { hasAgent: false });
  const { box, server, hook, requests, received, tell, reload, metrics } = cluster;
  await expect(tell("nowhere")).rejects.toThrow(/^400.*no target .*nowhere.*choose among busy, picky, gone/);

  await tell("busy");
  await tell("picky", "bad");
  await tell("picky", "good");
  const late = await box.submit({ command: "true", notify: { to: "gone", on: ["finished"] } });
  await reload(["busy", "picky"]);
  await box.kill(late);
  await server.printed(/could not notify gone: creel.yaml no longer has this target/);
  await reload(names, { gone: { url: `${await deadAddress()}/${secret}` } });
  await server.printed(/could not notify gone: it could not be reached \(ECONNREFUSED\)/);
  await reload(names, { gone: { url: `${hook.url.replace("//", `//ana:${secret}@`)}/gone/`, format: "google-chat" } });
  expect(await received("gone", 1)).toEqual([{ text: expect.stringContaining(late) }]);
  expect(requests("gone")[0].headers.authorization).toBe(`Basic ${btoa(`ana:${secret}`)}`);

  expect((await received("picky", 4)).map(({ name }) => name)).toEqual(["bad", "bad", "bad", "good"]);
  await received("busy", 3);
  expect(requests("busy")[1].at - requests("busy")[0].at).toBeGreaterThanOrEqual(2990);
  expect(requests("other")).toEqual([]);
  expect(await metrics()).toContain('creel_notifications_dropped_total{target="picky",reason="refused"} 1');

  const url = `https://127.0.0.1/${secret}`;
  for (const wrong of [url, { url: `${url} x` }, { url: url.slice(8) }, { [`url:${url}`]: 1 }])
    await expect(reload([], { wrong })).rejects.toThrow(new RegExp(`^400(?!.*${secret}).*notifications.wrong`));
  expect(server.stderr + (await metrics())).not.toContain(secret);
});

test("old notifications are dropped only after a failure, and a full queue loses the oldest of the user who has the most", async () => {
  const down = () => ({ status: 503 });
  const cluster = await startCluster(
    ["old", "late", "full", "flooded"],
    { old: down, full: down, flooded: down },
    { hasAgent: false },
  );
  await cluster.server.kill("SIGTERM");
  const state = new Sqlite(cluster.box.path("data/server/state.sqlite"));
  const insert = state.prepare("insert into notifications values (?, ?, ?, ?, ?)");
  const store = state.transaction((target: string, agesInHours: number[]) => {
    for (const [index, age] of agesInHours.entries()) {
      const at = Date.now() - age * hour;
      const record = { id: String(index), target, kind: "failed", at, user: "a", name: "b", appId: null, message: "" };
      insert.run(target, index + 1, at, JSON.stringify(record), target === "flooded" && index === 0 ? "bo" : "ana");
    }
  });
  store("old", [26, 25, 23]);
  store("late", [26]);
  store("full", Array(10_005).fill(0));
  store("flooded", Array(10_003).fill(0));
  state.close();

  const server = await cluster.startServer();
  await server.printed(/dropped 2 notifications for old: no try has succeeded within 24 hours \(it answered 503\)/);
  await server.printed(/dropped 5 notifications for full: more than 10000 were waiting/);
  expect((await cluster.received("old", 2)).slice(0, 2)).toMatchObject([{ id: "0" }, { id: "2" }]);
  expect((await cluster.received("full", 1))[0].id).toBe("5");
  await server.printed(/dropped 3 notifications for flooded/);
  expect((await cluster.received("flooded", 1))[0].id).toBe("0");
  await cluster.received("late", 1);
  await cluster.tell("full");
  await expect.poll(cluster.metrics).toContain('creel_notifications_dropped_total{target="full",reason="tooMany"} 6');
});
