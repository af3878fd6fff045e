import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readlinkSync, rmSync, symlinkSync, truncateSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { ShuffleApps } from "../../src/agent/hadoop/shuffle/shuffle-apps.ts";
import { readCall } from "../../src/agent/hadoop/shuffle/spark/calls.ts";
import { readRequest } from "../../src/agent/hadoop/shuffle/spark/frames.ts";
import { defaultLimits } from "../../src/agent/hadoop/shuffle/spark/limits.ts";
import { SparkShuffle } from "../../src/agent/hadoop/shuffle/spark/service.ts";
import { Rejection } from "../../src/model/errors.ts";
import { damage, someBytes } from "../support/damage.ts";
import { newSandbox } from "../support/processes.ts";
import {
  byte,
  callFrame,
  frame,
  int,
  long,
  messages,
  ShuffleClient,
  text,
  writeBlockFile,
  writeMapOutput,
} from "../support/spark-shuffle.ts";

const [ana, bo, open] = [1, 2, 3].map((number) => `application_1_000${number}`);
const secrets = { [ana]: "a".repeat(64), [bo]: "b".repeat(64), [open]: "" };

/** Each application has two disks. With the same `box`, it is the service of a restarted agent. */
async function startService({ box = newSandbox(), limits = {}, trusts = async () => true } = {}) {
  const foldersOf = (app) => ["disk1", "disk2"].map((disk) => box.path(disk, app));
  const sweeper = { remove: async (path) => rmSync(path, { recursive: true }) };
  const apps = new ShuffleApps(box.dir, { of: foldersOf }, sweeper);
  for (const [app, secret] of Object.entries(secrets)) {
    for (const folder of foldersOf(app)) mkdirSync(folder, { recursive: true });
    apps.admit(app, { spark_shuffle: btoa(secret) });
  }
  const warnings = [];
  const log = { warn: (line) => warnings.push(line) };
  const service = new SparkShuffle(apps, { host: "127.0.0.1", port: 0, trusts }, log, { ...defaultLimits, ...limits });
  const sockets = [];
  const server = createServer({ noDelay: true }, (socket) => sockets.push(socket) && service.serve(socket));
  onTestFinished(() => void server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const connect = () => ShuffleClient.connect(server.address().port);
  const dirsOf = (app, executor = "1") => foldersOf(app).map((folder) => join(folder, `blockmgr-${executor}`));
  async function registered(app = open, executor = "1") {
    const client = await connect();
    if (secrets[app]) await client.sasl(app, secrets[app]);
    await client.call(messages.register(app, executor, dirsOf(app, executor)));
    return client;
  }
  return { box, apps, warnings, sockets, connect, dirsOf, registered };
}

const openFilesIn = ({ dir }) =>
  readdirSync("/proc/self/fd").filter((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`).startsWith(dir);
    } catch {
      return false;
    }
  });

describe("blocks", () => {
  test.each(["sasl", "aes"])("are served singly, in batches, by name and to the disk, after %s", async (login) => {
    const { box, connect, dirsOf } = await startService();
    const client = await (await connect())[login](ana, secrets[ana]);
    await client.call(messages.register(ana, "1", dirsOf(ana)));
    const [bigMap, large] = [2n ** 40n, randomBytes(3_000_001)];
    writeMapOutput(dirsOf(ana), 5, 0, ["a", "", "cc"]);
    writeMapOutput(dirsOf(ana), 5, bigMap, ["d", "ee", "f", large]);
    writeBlockFile(dirsOf(ana), "rdd_3_1", "cached");
    const fetch = (...more) => messages.fetch(ana, "1", 5, [0, bigMap], ...more);
    for (const toDisk of [false, true]) {
      expect(await client.texts(fetch([[2, 1, 0], [1]]), { toDisk })).toEqual(["cc", "", "a", "ee"]);
      const ranges = [0, 1].map((start) => [start, 3]);
      expect(await client.texts(fetch(ranges, true), { toDisk })).toEqual(["acc", "eef"]);
      const named = messages.open(ana, "1", ["rdd_3_1", "rdd_3_2", `shuffle_5_${bigMap}_3`]);
      const [cached, missing, whole] = await client.blocks(named, { toDisk });
      expect([String(cached), whole.equals(large)]).toEqual(["cached", true]);
      expect(missing.message).toMatch(/rdd_3_2 cannot be opened: ENOENT/);
    }
    writeMapOutput(dirsOf(ana), 6, 0, Array(1000).fill("w"));
    expect(await client.texts(messages.fetch(ana, "1", 6, [0], [[1, 901]], true))).toEqual(["w".repeat(900)]);
    await expect.poll(() => openFilesIn(box)).toEqual([]);
  });

  test("a wrong range, index, executor or order fails only its own block", async () => {
    const { registered, dirsOf } = await startService();
    const client = await registered();
    writeMapOutput(dirsOf(open), 0, 0, ["a", "b"]);
    truncateSync(writeMapOutput(dirsOf(open), 0, 1, ["c", "ddd"]).data, 2);
    expect(await client.texts(messages.fetch(open, "1", 0, [0, 1], [[2, -1, 1], [1]]))).toEqual([
      expect.stringContaining("has no partitions 2 to 3"),
      expect.stringContaining("has no partitions -1 to 0"),
      "b",
      expect.stringContaining("gives bytes 1 to 4 of a file that has 2"),
    ]);
    expect(await client.texts(messages.fetch(open, "9", 0, [0], [[0]]))).toEqual([
      expect.stringContaining(`executor 9 of ${open} is not registered`),
    ]);
    const id = (await client.call(messages.fetch(open, "1", 0, [0], [[0, 1]]))).subarray(1, 9);
    for (const index of [1, 0, 1, 2]) client.send(frame(0, id, int(index)));
    await expect(client.receive()).rejects.toThrow(/next block of stream \d+ is 0, and not 1/);
    expect(`${await client.receive()}${await client.receive()}`).toBe("ab");
    await expect(client.receive()).rejects.toThrow("no open stream");
  });

  test("are removed by name, and their executor's folders are told", async () => {
    const { registered, dirsOf } = await startService();
    const client = await registered();
    const paths = [
      ...Object.values(writeMapOutput(dirsOf(open), 0, 0, ["a"])),
      writeBlockFile(dirsOf(open), "rdd_1_0", ""),
    ];
    const remove = (...names) => client.call(messages.remove(open, "1", names));
    await expect(remove("rdd_1_0", "rdd_/../../x")).rejects.toThrow("is no file of a shuffle or an RDD");
    expect(await remove("shuffle_0_0_0.index", "shuffle_0_0_0.data", "rdd_9_9")).toEqual(Buffer.of(8, 0, 0, 0, 2));
    expect(paths.map(existsSync)).toEqual([false, false, true]);
    expect(await client.call(messages.localDirs(open, ["1", "1"]))).toEqual(
      Buffer.concat([byte(11), int(1), text("1"), int(1), int(2), int(2), ...dirsOf(open).map(text)]),
    );
    await expect(client.call(messages.localDirs(open, ["2"]))).rejects.toThrow("is not registered");
  });

  // Each algorithm's published check value, for the nine digits.
  test.each([
    ["ADLER32", 0x091e01de],
    ["CRC32", 0xcbf43926],
    ["CRC32C", 0xe3069283],
  ])("the cause of a corruption is found with %s", async (algorithm, sum) => {
    const { registered, dirsOf } = await startService();
    const client = await registered();
    writeMapOutput(dirsOf(open), 0, 0, ["12345678!", "123456789"]);
    writeBlockFile(dirsOf(open), `shuffle_0_0_0.checksum.${algorithm}`, Buffer.concat([long(sum), long(sum)]));
    const cause = async (map, partition, asRead, name = algorithm) =>
      ["disk", "network", "unknown", "none", "unsupported"][
        (await client.call(messages.diagnose(open, "1", [0, map, partition], asRead, name)))[1]
      ];
    expect([await cause(0, 0, sum), await cause(0, 1, 5), await cause(0, 1, sum)]).toEqual(["disk", "network", "none"]);
    expect([await cause(1, 0, sum), await cause(0, 0, sum, "../MD5")]).toEqual(["unknown", "unsupported"]);
  });

  test("push-based shuffle is refused by name", async () => {
    const { registered, dirsOf } = await startService();
    const client = await registered();
    for (const message of [
      messages.register(open, "2", dirsOf(open), { manager: 'SortShuffleManager:{"mergeDir":"m"}' }),
      messages.open(open, "1", ["shuffleChunk_0_0_0_0"]),
      byte(13),
      byte(15),
    ])
      await expect(client.call(message)).rejects.toThrow("spark.shuffle.push.enabled=false");
    client.send(frame(10, long(1), text(""), long(5)));
    await expect(client.receive()).rejects.toThrow("push-based shuffle is not supported");
  });
});

describe("an application's blocks are its own", () => {
  const callsAbout = (app, dirs) => [
    messages.register(app, "1", dirs),
    messages.fetch(app, "1", 0, [0], [[0]]),
    messages.open(app, "1", ["rdd_0_0"]),
    messages.remove(app, "1", ["rdd_0_0"]),
    messages.localDirs(app, ["1"]),
    messages.diagnose(app, "1", [0, 0, 0], 0, "CRC32"),
  ];

  test("no call about it is answered for another application, one without a secret, or a stranger", async () => {
    const { registered, connect, dirsOf } = await startService();
    const [owner, ...others] = await Promise.all([ana, bo, open].map((app) => registered(app)));
    for (const call of callsAbout(ana, dirsOf(ana))) {
      for (const other of others) await expect(other.call(call)).rejects.toThrow("may not use the blocks of");
      await expect((await connect()).call(call)).rejects.toThrow("must authenticate first");
    }
    writeBlockFile(dirsOf(ana), "rdd_0_0", "private");
    const id = (await owner.call(messages.open(ana, "1", ["rdd_0_0"]))).subarray(1, 9);
    for (const other of [...others, await connect()]) {
      other.send(frame(0, id, int(0)));
      await expect(other.receive()).rejects.toThrow("no open stream");
    }
    await expect(others[0].sasl(ana, secrets[ana])).rejects.toThrow("authenticates once");
  });

  test.each(["sasl", "aes"])("%s takes no wrong or empty secret, and two tries end the connection", async (login) => {
    const { connect } = await startService();
    const client = await connect();
    await expect(client[login](ana, secrets[bo])).rejects.toThrow("has another secret");
    await expect(client[login](open, "")).rejects.toThrow("has another secret");
    await expect(client[login](ana, secrets[ana])).rejects.toThrow("has closed");
  });

  test("one without a secret is served only to a client that the node trusts", async () => {
    const { connect, dirsOf } = await startService({ trusts: async () => false });
    for (const call of callsAbout(open, dirsOf(open)))
      await expect((await connect()).call(call)).rejects.toThrow("must authenticate first");
  });

  test("it registers only its own folders, and a link there opens and removes nothing", async () => {
    const { registered, dirsOf } = await startService();
    const client = await registered(bo);
    const [own] = dirsOf(bo);
    for (const dir of [
      dirsOf(ana)[0],
      `${own}/../../${ana}/blockmgr-1`,
      `${dirname(own)}x/y`,
      "/",
      "relative",
      `${own}\0`,
    ])
      await expect(client.call(messages.register(bo, "2", [own, dir]))).rejects.toThrow("application's LOCAL_DIRS");
    await expect(client.call(messages.register(bo, "../x", [own]))).rejects.toThrow("not an executor's id");
    const victim = writeBlockFile(dirsOf(ana), "rdd_0_0", "private");
    for (const [disk, dir] of dirsOf(bo).entries()) symlinkSync(dirsOf(ana)[disk], dir);
    expect(await client.texts(messages.open(bo, "1", ["rdd_0_0"]))).toEqual([
      expect.stringContaining("cannot be opened"),
    ]);
    await client.call(messages.remove(bo, "1", ["rdd_0_0"]));
    expect(existsSync(victim)).toBe(true);
  });
});

test("an executor may name its folder with the agent's own links resolved", async () => {
  const box = newSandbox();
  symlinkSync(dirname(box.write("mounted/note", "")), box.path("disk1"));
  const dirs = [box.path("mounted", open, "blockmgr-1")];
  const client = await (await startService({ box })).connect();
  await client.call(messages.register(open, "1", dirs));
  writeBlockFile(dirs, "rdd_0_0", "cached");
  expect(await client.texts(messages.open(open, "1", ["rdd_0_0"]))).toEqual(["cached"]);
});

test("registrations outlast a restart, a torn one loses no other, and all go with their application", async () => {
  const first = await startService();
  for (const executor of ["1", "2"]) {
    await first.registered(ana, executor);
    writeBlockFile(first.dirsOf(ana, executor), "rdd_0_0", `of ${executor}`);
  }
  truncateSync(join(first.apps.stateFolder(ana), "spark-executors/1"), 20);
  const { apps, connect, registered } = await startService({ box: first.box });
  const client = await (await connect()).aes(ana, secrets[ana]);
  const read = async (executor) => (await client.texts(messages.open(ana, executor, ["rdd_0_0"])))[0];
  expect([await read("1"), await read("2")]).toEqual([expect.stringContaining("is not registered"), "of 2"]);
  await registered(ana, "1");
  expect(await read("1")).toBe("of 1");
  await apps.forget(ana);
  await expect(client.receive()).rejects.toThrow("has closed");
  await expect((await connect()).sasl(ana, secrets[ana])).rejects.toThrow("has had no executor");
  expect(existsSync(apps.stateFolder(ana))).toBe(false);
});

describe("limits", () => {
  test("a client that does not read holds up one buffer, and nobody else", async () => {
    const { box, registered, dirsOf, sockets } = await startService();
    const [stalled, other] = [await registered(), await registered()];
    truncateSync(writeBlockFile(dirsOf(open), "rdd_0_0", ""), 2 ** 33);
    writeBlockFile(dirsOf(open), "rdd_0_1", "small");
    const id = (await stalled.call(messages.open(open, "1", ["rdd_0_0"]))).subarray(1, 9);
    stalled.send(frame(0, id, int(0)));
    await expect.poll(() => sockets[0].writableLength).toBeGreaterThan(0);
    expect(await other.texts(messages.open(open, "1", ["rdd_0_1"]))).toEqual(["small"]);
    expect(sockets[0].writableLength).toBeLessThan(1_100_000);
    stalled.socket.destroy();
    await expect.poll(() => openFilesIn(box)).toEqual([]);
  });

  test("an application that has too many connections or open streams loses one, and others go on", async () => {
    const limits = { connections: { perApp: 1, total: 9 }, requestBytes: { perApp: 3000, total: 9000 } };
    const { registered, warnings } = await startService({ limits });
    const client = await registered(ana);
    await expect(registered(ana)).rejects.toThrow("has closed");
    expect(warnings).toEqual([expect.stringContaining("too many connections")]);
    const request = (app) => messages.open(app, "1", ["rdd_0_0"]);
    for (let round = 0; round < 5; round++) await client.blocks(request(ana));
    for (const _ of [1, 2]) await client.call(request(ana));
    await (await registered(bo)).call(request(bo));
    await expect(client.call(request(ana))).rejects.toThrow("has closed");
    const next = await registered(ana);
    for (const _ of [1, 2]) await next.call(request(ana));
  });

  test("a frame that is too large is not read, and strangers make way", async () => {
    const { registered, connect } = await startService({ limits: { strangers: 2 }, trusts: async () => false });
    for (const [client, length] of [
      [await registered(ana), 5_000_000],
      [await connect(), 5000],
      [await connect(), 8],
      [await connect(), -1],
    ].reverse()) {
      client.send(long(length));
      await expect(client.receive()).rejects.toThrow("has closed");
    }
    const [known, oldest] = [await registered(ana), await connect(), await connect()];
    await registered(bo);
    await expect(oldest.receive()).rejects.toThrow("has closed");
    await known.call(messages.localDirs(ana, ["1"]));
  });

  test("a stranger has only so long to authenticate", async () => {
    const { connect } = await startService({ limits: { loginMs: 20 } });
    await expect((await connect()).receive()).rejects.toThrow("has closed");
  });

  test("an application registers only so many executors, also across a restart", async () => {
    const limits = { executors: 2 };
    const { box, registered } = await startService({ limits });
    for (const executor of ["1", "1", "2", "2"]) await registered(ana, executor);
    await expect(registered(ana, "3")).rejects.toThrow("at most 2 executors");
    await expect((await startService({ box, limits })).registered(ana, "3")).rejects.toThrow("at most 2 executors");
  });
});

describe("fuzz", () => {
  const soundCalls = (dirs) => [
    messages.register(open, "1", dirs),
    messages.fetch(open, "1", 0, [0, 1], [[0, 1], [1]]),
    messages.fetch(open, "1", 0, [0], [[0, 2]], true),
    messages.open(open, "1", ["rdd_0_0", "shuffle_0_0_1"]),
    messages.remove(open, "1", ["rdd_7_7"]),
    messages.localDirs(open, ["1"]),
    messages.diagnose(open, "1", [0, 0, 0], 1, "ADLER32"),
    messages.sasl(ana),
    messages.sasl(ana, 'username="u",nonce="n",nc=1,cnonce=c,digest-uri=x,response=0'),
    messages.keys(ana, Buffer.alloc(16), Buffer.alloc(60)),
  ];
  const soundFrames = (dirs) => [...soundCalls(dirs).map(callFrame), frame(0, long(1), int(0)), frame(6, text("1_0"))];
  const damaged = (sound) => fc.tuple(fc.constantFrom(...sound), damage).map(([whole, spoil]) => spoil(whole));

  test("the parser refuses what it cannot read, and a list that it accepts has the length that it says", () => {
    const cases = fc.oneof(
      fc.tuple(fc.constant(readCall), fc.oneof(damaged(soundCalls(["/a", "/b"])), someBytes())),
      fc.tuple(fc.constant(readRequest), damaged(soundFrames(["/a"]).map((each) => each.subarray(8)))),
    );
    const property = fc.property(cases, ([parse, bytes]) => {
      let parsed: object;
      try {
        parsed = parse(bytes);
      } catch (error) {
        return error instanceof Rejection;
      }
      const lists = [parsed.blocks, parsed.dirs, parsed.names, parsed.executors].filter(Boolean);
      return lists.every((list) => [...list].length === list.length);
    });
    fc.assert(property, { seed: 7337, numRuns: 10_000 });
  });

  test("damaged frames leave the service whole, with no file open and no memory charged", async () => {
    const limits = { connections: { perApp: 1, total: 1 }, requestBytes: { perApp: 9000, total: 9000 } };
    const { box, connect, registered, dirsOf, sockets } = await startService({ limits });
    writeMapOutput(dirsOf(open), 0, 0, ["a", "b"]);
    const sound = soundFrames(dirsOf(open));
    const frames = fc.oneof(
      fc.constantFrom(...sound),
      damaged(sound),
      damaged(soundCalls(dirsOf(open))).map(callFrame),
    );
    for (const sent of fc.sample(fc.array(frames, { minLength: 1, maxLength: 6 }), { seed: 7337, numRuns: 200 })) {
      const { socket, closed } = await connect();
      socket.end(Buffer.concat(sent)).resume();
      await closed;
    }
    await expect.poll(() => [sockets.every(({ destroyed }) => destroyed), openFilesIn(box)]).toEqual([true, []]);
    const client = await registered();
    const request = messages.fetch(open, "1", 0, [0], [[0, 1]]);
    for (let count = 0; count < 7; count++) await client.call(request);
    expect(await client.texts(request)).toEqual(["a", "b"]);
  });
});
