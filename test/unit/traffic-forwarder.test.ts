import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { buffer, text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { Forwarder } from "../../src/server/traffic/forwarder.ts";
import { Rotation } from "../../src/server/traffic/rotation.ts";

async function listen(serve, options = {}) {
  const server = createServer({ allowHalfOpen: true, ...options }, (socket) => {
    onTestFinished(() => void socket.destroy());
    serve(socket.on("error", () => {}));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { server, port: server.address().port };
}

function dial(port: number) {
  const socket = connect({ port, host: "127.0.0.1", allowHalfOpen: true });
  onTestFinished(() => void socket.destroy());
  return socket;
}

async function forwardTo(ports: number[], times?) {
  const [rotation, forwarder] = [new Rotation(), new Forwarder(times)];
  for (const port of ports) rotation.add({ containerId: String(port), host: "localhost", ports: [port] });
  const accepted = [];
  const serve = (client) => accepted.push(client) && forwarder.forward(client, rotation);
  const { port } = await listen(serve, { pauseOnConnect: true });
  return { rotation, forwarder, accepted, open: () => dial(port) };
}

/** Its process never accepts and its backlog is full, so a connect hangs as it does to a dead machine. */
async function silentPort() {
  const script = `net.createServer().listen({ port: 0, host: "127.0.0.1", backlog: 1 }, function () {
    fs.writeSync(1, String(this.address().port)); fs.readSync(0, Buffer.alloc(1)); process.exit() })`;
  const child = spawn(process.execPath, ["-e", script]);
  onTestFinished(() => void child.kill());
  const port = Number(await once(child.stdout, "data"));
  await Promise.all([0, 1].map(() => once(dial(port), "connect")));
  return port;
}

test("each direction ends by itself, with every byte", async () => {
  const sent = randomBytes(5_000_000);
  const answersLast = await listen((socket) => {
    const chunks = [];
    socket.on("data", (chunk) => chunks.push(chunk)).on("end", () => socket.end(Buffer.concat(chunks)));
  });
  const { forwarder, accepted, open } = await forwardTo([answersLast.port]);
  expect((await buffer(open().end(sent))).equals(sent)).toBe(true);
  expect(forwarder.bytes).toEqual({ in: sent.length, out: sent.length });
  await expect.poll(() => accepted[0].destroyed).toBe(true);

  let heard;
  const endsFirst = await listen((socket) => {
    heard = buffer(socket.end("bye"));
  });
  const client = (await forwardTo([endsFirst.port])).open();
  await once(client.resume(), "end");
  client.end(sent);
  expect((await heard).equals(sent)).toBe(true);
});

test("a client that does not read holds the instance back", async () => {
  const size = 96 * 2 ** 20;
  const { port } = await listen((socket) => socket.end(Buffer.alloc(size)));
  const { forwarder, accepted, open } = await forwardTo([port]);
  const client = open();
  let before;
  const isStalled = () => {
    const isStill = before === forwarder.bytes.out;
    before = forwarder.bytes.out;
    return isStill && accepted[0]?.writableLength > 0;
  };
  await expect.poll(isStalled).toBe(true);
  expect(accepted[0].writableLength).toBeLessThanOrEqual(128 * 1024);
  await once(client.resume(), "end");
  expect(client.bytesRead).toBe(size);
});

test("a reset on either side reaches the other as a reset", async () => {
  const { server, port } = await listen((socket) => socket.write("hello"));
  const { open } = await forwardTo([port]);
  for (const side of [0, 1]) {
    const pair = [open(), ...(await once(server, "connection"))];
    await once(pair[0], "data");
    pair[side].resetAndDestroy();
    await expect(text(pair[1 - side])).rejects.toMatchObject({ code: "ECONNRESET" });
  }
});

test("when a connect is refused or hangs, another instance gets the whole request", async () => {
  const [gone, echo] = [await listen(() => {}), await listen((socket) => socket.pipe(socket))];
  const ports = [gone.port, await silentPort(), echo.port];
  const { forwarder, open } = await forwardTo(ports, { connectMs: 300, waitMs: 60_000 });
  await once(gone.server.close(), "close");
  expect(await text(open().end("all of it"))).toBe("all of it");
  expect(forwarder.connectFailures).toBeGreaterThanOrEqual(2);
  expect(forwarder.outcomes).toMatchObject({ forwarded: 1, noInstance: 0 });
});

test("with no instance in time, and on a lost node, the client is reset", async () => {
  const empty = await forwardTo([], { connectMs: 50, waitMs: 50 });
  await expect(text(empty.open())).rejects.toMatchObject({ code: "ECONNRESET" });
  expect(empty.forwarder.outcomes.noInstance).toBe(1);

  const { port } = await listen((socket) => socket.write("hello"));
  const { rotation, open } = await forwardTo([port]);
  const client = open();
  await once(client, "data");
  rotation.remove(String(port), true);
  await expect(text(client)).rejects.toMatchObject({ code: "ECONNRESET" });
});
