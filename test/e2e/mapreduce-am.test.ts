import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { tarOf } from "../support/archives.ts";
import { jobToken } from "../support/map-output.js";
import { runningContainers } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { WebHdfs } from "../support/webhdfs.ts";
import { failure, YarnRpc } from "../support/yarn-rpc.ts";

// What MapReduce's AM needs of the cluster, besides the shuffle.

const box = new Sandbox();
const files = new WebHdfs(box, "ana");
let rpc;
let daemons;

const startDaemons = async () => [await box.startServer(), await box.startAgent()];

beforeAll(async () => {
  daemons = await startDaemons();
  rpc = await YarnRpc.of(box, { user: "ana" });
});
afterAll(() => box.close());

describe("a key that ends in *", () => {
  const resource = (path: string, type = 2) => ({ url: { path }, type });
  const run = async (command: string, files: object[]) =>
    box.finished(await rpc.submit(command, { launch: { files } }));

  test("links a folder's members into the working folder, beside a file of the same name that has its own key", async () => {
    for (const name of ["libs/a.jar", "libs/b.jar", "libs/sub/c", "own"]) await files.write(`/in/${name}`, `${name}\n`);
    const { id } = await run("cat *.jar sub/c; ls -d libjars", [
      { path: "libjars/*", resource: resource("/in/libs") },
      { path: "b.jar", resource: resource("/in/own") },
    ]);
    expect(await box.log(id)).toBe("libs/a.jar\nown\nlibs/sub/c\n");
  });

  test("is refused for a plain file, and for an archive with a link among its members", async () => {
    await files.write("/in/plain", "text");
    await files.write(
      "/in/links.tar",
      tarOf([
        { path: "a", text: "a" },
        { path: "config.yaml", symlink: "a" },
      ]),
    );
    for (const [source, cause] of [
      [resource("/in/plain"), /needs a folder/],
      [resource("/in/links.tar", 1), /"config.yaml" is a link/],
    ])
      expect((await run("true", [{ path: "*", resource: source }])).diagnostics).toMatch(cause);
  });
});

test("an AM's own service data is checked, and is not stored in clear", async () => {
  const withData = (data) => rpc.submit("true", { launch: { services: [{ name: "mapreduce_shuffle", data }] } });
  await expect(withData(Buffer.from("junk"))).rejects.toMatchObject(
    failure("InvalidAuxServiceException", /job's token/),
  );
  const token = jobToken("a key for the job");
  expect(await box.finished(await withData(token))).toMatchObject({ state: "succeeded" });
  const stored = ["", "-wal"].map((end) => readFileSync(box.path(`data/server/state.sqlite${end}`), "latin1"));
  expect(stored.join()).not.toContain(token.toString("base64"));
});

test.for([
  ["http://history.example:19888/jobhistory/job/7", "http://history.example:19888/jobhistory/job/7"],
  ["history.example:18080/history/7", "http://history.example:18080/history/7"],
  ["javascript://%0aalert(1)", undefined],
  ["", undefined],
])("after the end, the links lead to the history page %j", async ([trackingUrl, history]) => {
  const am = await rpc.unmanagedAm({}, { trackingUrl: "http://127.0.0.1:1/live" });
  const proxied = (await rpc.report(am.id)).trackingUrl;
  await am.rpc.call("finishApplicationMaster", { finalStatus: 1, trackingUrl });
  const own = `${box.url}/cluster/app/${am.id}`;
  expect((await box.finished(am.id)).url).toBe(history ? proxied : null);
  const { app } = JSON.parse((await box.request("GET", `/ws/v1/cluster/apps/${am.id}`)).text);
  expect([app.trackingUrl, (await rpc.report(am.id)).trackingUrl]).toEqual(Array(2).fill(history ? proxied : own));
  expect((await fetch(proxied, { redirect: "manual" })).headers.get("location")).toBe(history ?? own);
});

describe("a job's history file", () => {
  async function startAm() {
    const id = await rpc.submit(box.gate().wait);
    await runningContainers(box, id);
    const job = id.replace("application", "job");
    const folder = `/staging/.staging/${job}`;
    await files.must("MKDIRS", folder, { permission: 777 });
    return { id, folder, path: `${folder}/${job}_1.jhist` };
  }

  const locationOf = async (path: string, user = files) =>
    (await box.request("PUT", user.url("CREATE", path))).headers.location;

  /** Resolves when the node's own process reads the request. */
  async function open(location: string, text: string) {
    const upload = request(location, { method: "PUT", headers: { expect: "100-continue" } }).on("error", () => {});
    await once(upload, "continue");
    await new Promise((resolve) => upload.write(text, resolve));
    return upload;
  }

  test("is stored whole when the server and the agent are killed while it is open, and are away as it is closed", async () => {
    const { path } = await startAm();
    const upload = await open(await locationOf(path), "before, ");
    await Promise.all(daemons.map((daemon) => daemon.kill()));
    const answered = once(upload.end("and after"), "response");
    daemons = await startDaemons();
    expect((await answered)[0].statusCode).toBe(201);
    expect(await files.read(path)).toBe("before, and after");
  });

  test("keeps what an AM wrote before it died, but does not bring back a folder that was removed", async () => {
    const died = await startAm();
    (await open(await locationOf(died.path), "so far")).socket.end();
    await expect.poll(() => files.outcome("GETFILESTATUS", died.path)).toBe("200");
    expect(await files.read(died.path)).toBe("so far");

    const late = await startAm();
    const upload = await open(await locationOf(late.path), "late");
    await files.must("DELETE", late.folder, { recursive: true });
    expect((await once(upload.end(), "response"))[0].statusCode).toBe(404);
    expect(await files.outcome("GETFILESTATUS", late.folder)).toMatch(/^404/);
  });

  test("goes to the node only for the job's own user and attempt, and only with the server's word", async () => {
    const { path } = await startAm();
    expect(await locationOf(path, new WebHdfs(box, "bo"))).toContain(box.url);
    expect(await locationOf(path.replace("_1.jhist", "_2.jhist"))).toContain(box.url);
    const forged = (await locationOf(path)).replace(/(\/history\/\w+\/)./, "$1_-");
    expect((await fetch(forged, { method: "PUT", body: "forged" })).status).toBe(404);
  });
});
