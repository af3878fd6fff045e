import { beforeAll, describe, expect, test } from "vitest";
import { clusterForFrameworks } from "../support/frameworks.ts";
import { task } from "../support/mesos.js";
import { entries, job, runtimeVariables, YarnRest } from "../support/yarn-rest.ts";
import { YarnRpc } from "../support/yarn-rpc.ts";

const { box, subscribe } = clusterForFrameworks(["--allow-registry", "127.0.0.1:1"]);
let rpc;
beforeAll(async () => {
  rpc = await YarnRpc.of(box);
});

/** `files` are pairs of a name in the working folder and a path on the node. */
const launchOf = ({ command = "true", env = {}, files = [] }) => ({ command, env, files });
const variables = (env) => Object.entries(env).map(([name, value]) => ({ name, value }));
const launchContext = ({ env, files }) => ({
  env: variables(env),
  files: files.map(([path, from]) => ({ path, resource: { type: 2, url: { scheme: "file", path: from } } })),
});

/** Each sends a launch in its protocol's form, and gives the refusal's message, or nothing if the launch has run well. */
const protocols = {
  async native({ command, env, files }) {
    const { id } = await box.api("POST", "/app-ids");
    const body = JSON.stringify({ command, env, files: files.map(([as, from]) => ({ as, source: `file://${from}` })) });
    const { status, text } = await box.request("PUT", `/creel/v1/apps/${id}`, { body });
    if (status === 400) return JSON.parse(text).error.message;
    expect((await box.finished(id)).state).toBe("succeeded");
  },

  async "YARN REST"({ command, env, files }) {
    const rest = new YarnRest(box.url);
    const resources = files.map(([key, from]) => ({ key, value: { resource: `file://${from}` } }));
    const spec = { environment: entries(env), "local-resources": { entry: resources } };
    const { id, status, message } = await rest.offer(job(command, { spec }));
    if (status === 400) return message;
    // As in YARN, a submission without a command is stored as failed.
    const { finalStatus, diagnostics } = await rest.ended(id);
    return finalStatus === "SUCCEEDED" ? undefined : diagnostics;
  },

  async submitApplication(launch) {
    const id = await rpc.newId();
    const refusal = await rpc.submit(launch.command, { id, launch: launchContext(launch) }).catch((error) => error);
    if (refusal.name === "YarnException") return refusal.message;
    expect((await box.finished(id)).state).toBe("succeeded");
  },

  async startContainers(launch) {
    const am = await rpc.unmanagedAm();
    try {
      const [container] = await am.ask(1);
      const { failures } = await am.start(container, launch.command, launchContext(launch));
      if (failures.length > 0) return failures[0].exception.message;
      expect((await am.nextEnd()).exitStatus).toBe(0);
    } finally {
      await box.kill(am.id);
    }
  },

  async Mesos({ command, env, files }) {
    const framework = await subscribe();
    const uris = files.map(([output_file, value]) => ({ output_file, value }));
    await framework.launch(task("t", { value: command, environment: { variables: variables(env) }, uris }));
    const { state, message } = await framework.end("t");
    if (state === "TASK_ERROR") return message;
    expect(state).toBe("TASK_FINISHED");
  },
};

const long = (length) => "x".repeat(length);
const many = (length, item) => Array.from({ length }, (_, index) => item(index));

/** What is wrong, the launch, the words of its refusal, and any protocols to which the case does not apply. */
const badLaunches = [
  ["a blank command", { command: " " }, /command.* empty|no command/],
  ["a NUL in the command", { command: "a\0b" }, /command.* holds a NUL/],
  ["too many variables", { env: Object.fromEntries(many(10_001, (n) => [`V${n}`, ""])) }, /more than 10000 variables/],
  // Protobuf's strings cannot hold this.
  [
    "half a surrogate pair",
    { env: { A: "\ud800" } },
    /A.*surrogate/,
    ["submitApplication", "startContainers", "Mesos"],
  ],
  ["a command above 120 KiB", { command: long(123_000) }, /command.* limit of 120 KiB/],
  ["a value above 120 KiB", { env: { BIG: long(123_000) } }, /BIG.* limit of 120 KiB/],
  ["a NUL in a value", { env: { A: "a\0b" } }, /A.* holds a NUL/],
  ["a malformed name", { env: { "A-B": "1" } }, /A-B.*a shell cannot export this name/],
  ["a long name", { env: { [long(1025)]: "1" } }, /limit (is|of) 1024 characters/],
  ["a name that is read-only in bash", { env: { UID: "5" } }, /UID.*read-only in bash/],
  ["a variable that Creel sets", { env: { CREEL_INDEX: "5" } }, /CREEL_INDEX.*Creel sets this variable/],
  [
    "Docker without an image",
    { env: { YARN_CONTAINER_RUNTIME_TYPE: "docker" } },
    /RUNTIME_TYPE:? cannot be "docker"|DOCKER_IMAGE is missing/,
  ],
  ["over 1 MiB in all", { env: Object.fromEntries(many(11, (n) => [`V${n}`, long(100_000)])) }, /env.* limit of 1 MiB/],
  ["too many files", { files: many(5001, (n) => [`f${n}`, "/a"]) }, /more than 5000 files/],
  ["a file above the working folder", { files: [["../a", "/a"]] }, /"..\/a" must be a relative path/],
  ["an absolute path", { files: [["/tmp/a", "/a"]] }, /"\/tmp\/a" must be a relative path/],
  ["a file name above 255 bytes", { files: [["é".repeat(128), "/a"]] }, /at most 255 bytes/],
  ["a long path", { files: [[`${"a/".repeat(512)}b`, "/a"]] }, /limit (is|of) 1024 characters/],
  ["a NUL in a path", { files: [["a\0b", "/a"]] }, /holds a NUL/],
  ["a source above 16 KiB", { files: [["a", `/${long(17_000)}`]] }, /too long; the limit is 16/],
  // Mesos' files are laid out in order, each over the earlier ones.
  ["two files of one name", { files: many(2, () => ["a", "/a"]) }, /both named "a"/, ["Mesos"]],
  ["a file inside a file", { files: ["a", "a/b"].map((name) => [name, "/a"]) }, /inside the file "a"/, ["Mesos"]],
];

describe.each(Object.entries(protocols))("%s", (protocol, send) => {
  test.each(badLaunches.filter(([, , , exempt]) => !exempt?.includes(protocol)))(
    "refuses %s",
    async (_, launch, why) => {
      expect(await send(launchOf(launch))).toMatch(why);
    },
  );

  test("runs a launch that is at the limits, with the variables that Spark, Flink and MapReduce set", async () => {
    const usual = { SHELL: "/bin/bash", _FLINK_CLASSPATH: "lib/a.jar", SPARK_USER: "ana", HADOOP_USER_NAME: "ana" };
    const env = { ...usual, YARN_CONTAINER_RUNTIME_TYPE: "default", CREEL_SERVER: "x", [long(1024)]: long(120 * 1024) };
    const name = `lib/${long(255)}`;
    const launch = { command: `test -s ${name}`, env, files: [[name, box.write("a.txt", "a")]] };
    expect(await send(launch)).toBeUndefined();
  });
});

const docker = { TYPE: "docker", DOCKER_IMAGE: "127.0.0.1:2/a" };
test.each([
  ["a variable that no container can have", { UID: "5" }, /"UID"/],
  [
    "a setting for Docker that is refused",
    runtimeVariables({ ...docker, DOCKER_CONTAINER_NETWORK: "bridge" }),
    /DOCKER_CONTAINER_NETWORK cannot be/,
  ],
  ["an image that no node can run", runtimeVariables(docker), /no node can run the image 127.0.0.1:2\/a: node ash /],
])("%s fails the AM's application, which would otherwise ask again for ever", async (_, env, why) => {
  const am = await rpc.unmanagedAm();
  const [container] = await am.ask(1);
  await am.start(container, "true", { env: variables(env) });
  expect(await box.finished(am.id)).toMatchObject({ state: "failed", diagnostics: expect.stringMatching(why) });
});
