// What each member of a submission does to the process that runs.
import { existsSync, readFileSync, statSync, utimesSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { create as createTar } from "tar";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { zipOf } from "../support/archives.ts";
import { Sandbox } from "../support/sandbox.js";
import { attemptId, entries, job, startCluster } from "../support/yarn-rest.ts";

const sandbox = new Sandbox();
let rest;
beforeAll(async () => {
  ({ rest } = await startCluster(sandbox));
});
afterEach(() => rest.killAll());
afterAll(() => sandbox.close());

async function output(command, members?) {
  const app = await rest.run(job(command, members));
  expect(app.finalStatus, app.diagnostics).toBe("SUCCEEDED");
  return rest.log(app);
}

describe("loosely typed bodies", () => {
  test("a boolean value, a size as a string and no queue run as meant", async () => {
    const { id, status, headers, text } = await rest.offer({
      resource: { memory: "256", vCores: 1 },
      "am-container-spec": {
        commands: { command: "echo $FLAG $CP 1><LOG_DIR>/out; pwd" },
        environment: entries({ FLAG: true, CP: "{{PWD}}<CPS>lib" }),
      },
    });
    expect([status, text, headers.get("location"), headers.get("warning")]).toEqual([
      202,
      "",
      `${sandbox.url}/ws/v1/cluster/apps/${id}`,
      null,
    ]);
    const app = await rest.ended(id);
    expect(app.queue).toBe("root.default");
    expect(await rest.log(app, "out")).toBe(`true ${(await rest.log(app)).trim()}:lib\n`);
  });

  test.each([
    ["a flat map", { A: "1" }],
    ["a lone entry", { entry: { key: "A", value: 1 } }],
    ["a bare list", [{ key: "A", value: "1" }]],
  ])("the environment may be %s", async (_, environment) => {
    expect(await output("echo $A", { resource: undefined, spec: { environment } })).toBe("1\n");
  });

  test.each([[{ tag: ["A", "b"] }], [["a", "B"]], [[{ tag: "a" }, { tag: "b" }]], [{ tag: "a,b" }], ["a, b, A"]])(
    "tags may be %j",
    async (tags) => {
      expect((await rest.run(job("true", { "application-tags": tags }))).applicationTags).toBe("a,b");
    },
  );

  test("nulls, blanks and Hadoop's defaults are as good as absent", async () => {
    const { id, headers } = await rest.offer(
      job("true", {
        ...{ queue: null, priority: null, "application-tags": null, "max-app-attempts": 0, "reservation-id": "" },
        ...{ "attempt-failures-validity-interval": -1, "log-aggregation-context": {}, "app-node-label-expression": "" },
        "cancel-tokens-when-complete": true,
        spec: { environment: null, "service-data": { entry: [] }, credentials: null, "application-acls": null },
      }),
    );
    expect(headers.get("warning")).toBeNull();
    expect(await rest.ended(id)).toMatchObject({ state: "FINISHED", queue: "root.default", priority: 0 });
  });

  test("members that Hadoop does not define are named in a warning, and the command runs", async () => {
    const { id, headers } = await rest.offer(job("true", { bogus: { x: 1 }, spec: { "größe\r\n": 1 } }));
    expect(headers.get("warning")).toMatch(/^299 creel "bogus is unknown.*am-container-spec\.gr\\u00f6/);
    expect((await rest.ended(id)).state).toBe("FINISHED");
  });

  test("an XML submission runs, whatever its encoding and line ends", async () => {
    for (const encoding of ["utf8", "utf16le"] as const) {
      const id = await rest.newId();
      const body = `\ufeff<?xml version="1.0"?>\r\n<application-submission-context>\r
        <application-id>\r\n ${id} </application-id><application-name>a &lt;&#233;&gt; &amp;amp;</application-name>\r
        <am-container-spec><environment><entry><key>A</key><value>007</value></entry></environment>\r
        <commands><command>echo $A\r\n<![CDATA[true && echo '<b>']]></command></commands></am-container-spec>\r
        <application-tags><tag>x</tag><tag>y</tag></application-tags><resource/></application-submission-context>`;
      expect((await rest.send("POST", "/apps", Buffer.from(body, encoding))).status).toBe(202);
      const app = await rest.ended(id);
      expect(app).toMatchObject({ name: "a <é> &amp;", applicationTags: "x,y" });
      expect(await rest.log(app)).toBe("007\n<b>\n");
    }
  });
});

describe("commands", () => {
  test.each([
    ["words are joined with spaces", ["echo", "one", "two"], "one two\n"],
    ["the first pass expands inside single quotes", "X=5; echo 'a   $USER' x=$X", "a   dr.who x=\n"],
    ["escapes are left for the second pass", 'X=5; echo \\"a   \\$X\\"', "a   5\n"],
    ["both passes have the command's own pid", "test $$ = \\$\\$ && test $JVM_PID = $$ && echo same", "same\n"],
    ["placeholders are replaced", "echo {{USER}}<CPS>b; test -d <LOG_DIR>", "dr.who:b\n"],
  ])("%s", async (_, command, expected) => {
    expect(await output(command)).toBe(expected);
  });

  test("a variable is set after those that it mentions", async () => {
    const environment = entries({ A: "$B-a", B: "{{C}}-b", C: "c" });
    expect(await output("echo $A", { spec: { environment } })).toBe("c-b-a\n");
  });

  test("a command that exits 0 succeeds and runs once, however many attempts it may have", async () => {
    const app = await rest.run(job(`echo ran >> ${sandbox.path("once")}`, { "max-app-attempts": 3 }));
    expect(app).toMatchObject({ state: "FINISHED", finalStatus: "SUCCEEDED", progress: 100 });
    expect(readFileSync(sandbox.path("once"), "utf8")).toBe("ran\n");
  });

  test.each([
    [undefined, 1],
    [0, 1],
    [3, 3],
  ])("with max-app-attempts %s a failing command runs %i times", async (asked, runs) => {
    const { id } = await rest.run(job("echo $CREEL_ATTEMPT; exit 3", { "max-app-attempts": asked }));
    const attempts = await rest.attempts(id);
    expect(attempts.map((attempt) => attempt.appAttemptState)).toEqual(Array(runs).fill("FAILED"));
    for (const attempt of attempts)
      expect(await rest.log({ amContainerLogs: attempt.logsLink })).toBe(`${attempt.id}\n`);
    const last = `/apps/${id}/appattempts/${attemptId(id, runs)}`;
    expect(await rest.get(last)).toMatchObject({
      amContainerId: attempts.at(-1).containerId,
      diagnosticsInfo: "the command exited with code 3",
    });
    expect(await rest.get(`${last}/containers`)).toEqual({});
  });

  test("a submission with no command is taken as in YARN, and fails with the member's name", async () => {
    expect(await rest.run({})).toMatchObject({
      state: "FAILED",
      diagnostics: expect.stringContaining("am-container-spec.commands.command"),
    });
  });

  test("an id that was never issued is taken, and using it again starts nothing", async () => {
    const id = "application_1234_0042";
    await rest.offer(job("true", { "application-id": "application_1234_42", "application-name": "first" }));
    const again = await rest.offer(job("false", { "application-id": id }), "?user.name=bo");
    expect([again.status, again.headers.get("warning")]).toEqual([202, expect.stringContaining("submitted before")]);
    expect(await rest.ended(id)).toMatchObject({ name: "first", user: "dr.who", state: "FINISHED" });
  });

  test("a label expression and a GPU narrow the nodes", async () => {
    const labelled = await rest.app(await rest.submit(job("true", { "app-node-label-expression": "fast" })));
    expect(labelled).toMatchObject({ amNodeLabelExpression: "fast", diagnostics: expect.stringMatching(/label=fast/) });
    const resource = { resourceInformations: { resourceInformation: [{ name: "yarn.io/gpu", value: 1 }] } };
    const withGpu = await rest.app(await rest.submit(job("true", { resource })));
    expect(withGpu.diagnostics).toMatch(/needs 1 GPU/);
  });

  test("an unmanaged application gets no container", async () => {
    const id = await rest.submit(job("true", { "unmanaged-AM": true }));
    expect(await rest.app(id)).toMatchObject({ state: "ACCEPTED", unmanagedApplication: true, runningContainers: 0 });
  });

  test("the size is what was asked for, and at least 1024 MB and a core", async () => {
    for (const [resource, allocatedMB, allocatedVCores] of [
      [{ memory: 1300, vCores: 2 }, 1300, 2],
      [{ memory: 300 }, 1024, 1],
      [{ memory: 0 }, 1024, 1],
    ]) {
      expect(await rest.app(await rest.launch(job("sleep 300", { resource })))).toMatchObject({
        allocatedMB,
        allocatedVCores,
      });
    }
  });
});

describe("local resources", () => {
  const resource = (path, more = {}) => ({
    resource: pathToFileURL(path).href,
    type: "FILE",
    visibility: "APPLICATION",
    size: statSync(path).size,
    timestamp: Number(statSync(path, { bigint: true }).mtimeMs),
    ...more,
  });
  const having = (files) => ({ spec: { "local-resources": entries(files) } });

  const zip = (files) => zipOf(Object.entries(files).map(([path, text]) => ({ path, text })));

  test("a FILE arrives under its key, read-only and executable", async () => {
    const script = sandbox.write("my 100% tool.sh", "#!/bin/sh\necho ran\n");
    expect(await output("bin/tool; stat -Lc %a bin/tool", having({ "bin/tool": resource(script) }))).toBe("ran\n555\n");
  });

  test("an ARCHIVE is unpacked when its source is named like one, whatever its key", async () => {
    sandbox.write("words.txt", "one\n");
    await createTar({ file: sandbox.path("all.TGZ"), cwd: sandbox.dir, gzip: true }, ["words.txt"]);
    const archive = (path) => resource(path, { type: "ARCHIVE" });
    const files = {
      tar: archive(sandbox.path("all.TGZ")),
      zip: archive(sandbox.write("all.zip", zip({ "a/b.txt": "two\n" }))),
      "plain.zip": archive(sandbox.write("plain.bin", "three\n")),
      "kept.zip": resource(sandbox.path("all.zip")),
    };
    expect(await output("cat tar/words.txt zip/a/b.txt plain.zip; test -f kept.zip", having(files))).toBe(
      "one\ntwo\nthree\n",
    );
  });

  test("an APPLICATION archive has folders of its own, so what a job adds there reaches no other", async () => {
    const path = sandbox.write("own.zip", zip({ "a/b.txt": "two\n" }));
    const [own, shared] = ["APPLICATION", "PRIVATE"].map((visibility) =>
      resource(path, { type: "ARCHIVE", visibility }),
    );
    const command = "ls own/a; mkdir own/a/temp; ls shared/a; stat -Lc %a own/a own/a/b.txt shared/a";
    for (const _ of [1, 2])
      expect(await output(command, having({ own, shared }))).toBe("b.txt\nb.txt\n755\n555\n555\n");
  });

  test("a PATTERN unpacks the matching part of a jar beside the jar, and the whole of a zip", async () => {
    const bytes = zip({ "lib/x": "1", "other/y": "2" });
    const pattern = (name) => resource(sandbox.write(name, bytes), { type: "PATTERN", pattern: "(?:classes/|lib/).*" });
    const found = await output("find -L j z -type f | sort", having({ j: pattern("job.jar"), z: pattern("job.zip") }));
    expect(found).toBe("j/job.jar\nj/lib/x\nz/lib/x\nz/other/y\n");
  });

  test("a file that changed since its timestamp fails with both times, and its bytes never run", async () => {
    const path = sandbox.write("app.jar", "v1");
    utimesSync(path, 1000, 1000);
    const declared = resource(path);
    sandbox.write("app.jar", "v2");
    const app = await rest.run(job(`cp app.jar ${sandbox.path("seen")}`, having({ "app.jar": declared })));
    expect(app.state).toBe("FAILED");
    for (const time of [1_000_000, resource(path).timestamp]) expect(app.diagnostics).toContain(String(time));
    expect(existsSync(sandbox.path("seen"))).toBe(false);
    expect(await output("cat app.jar", having({ "app.jar": resource(path) }))).toBe("v2");
  });

  test("a file that the node cannot see fails at once, naming the node, the file and shared staging", async () => {
    const url = pathToFileURL(sandbox.path("client/stage/conf.zip")).href;
    const app = await rest.run(
      job("true", having({ conf: { resource: url, type: "ARCHIVE", size: 1, timestamp: 1 } })),
    );
    for (const part of ["node ash", url, "shared staging"]) expect(app.diagnostics).toContain(part);
    expect(await rest.attempts(app.id)).toMatchObject([{ appAttemptState: "FAILED" }]);
  });
});
