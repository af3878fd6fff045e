import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { newSandbox, patience } from "./processes.ts";
import type { Sandbox } from "./sandbox.js";
import { sha256, WebHdfs } from "./webhdfs.ts";

const kibibyte = 1024;

/** Creel's API as a user who has no token. */
export function apiOf(box: Sandbox, user: string) {
  const call = async (method: string, path: string, body?) => {
    const sent = Buffer.isBuffer(body) ? body : body && JSON.stringify(body);
    const { status, text } = await box.request(method, `/creel/v1${path}`, {
      body: sent,
      headers: { "creel-user": user },
    });
    if (status !== 200) throw new Error(`${status} ${text}`);
    return JSON.parse(text);
  };
  const newId = async () => (await call("POST", "/app-ids")).id;
  return {
    call,
    newId,
    submit: async (job) => (await call("PUT", `/apps/${await newId()}`, job)).id,
    upload: (bytes: Buffer, query = "") => call("PUT", `/cache/${sha256(bytes)}${query}`, bytes),
    space: async () => (await call("GET", "/space")).users.find((each) => each.user === user),
  };
}

/** Writes smaller and smaller files, eight at a time, until the smallest is refused. */
async function fillStore(box: Sandbox, user: string) {
  const store = new WebHdfs(box, user);
  let [count, refusal] = [0, undefined];
  for (const size of [512, 64, 4].map((each) => each * kibibyte)) {
    const writeUntilRefused = async () => {
      for (;;) {
        const reply = await store.send("CREATE", `/user/${user}/${count++}`, {}, randomBytes(size));
        if (reply.status === 201) continue;
        refusal = reply;
        return;
      }
    };
    await Promise.all(Array.from({ length: 8 }, writeUntilRefused));
  }
  return refusal;
}

/** `smallDisk` gives the options that start a server whose blobs have a disk of 16 MiB. */
export function sharedDiskSuite(smallDisk: (box: Sandbox) => Promise<object>) {
  test("users fill the file store one after another, and the next can still store files, job files and outputs", async () => {
    const box = newSandbox();
    await box.startServer([], await smallDisk(box));
    await box.startAgent();
    const [ana, bo] = [apiOf(box, "ana"), apiOf(box, "bo")];
    const { disk } = await ana.call("GET", "/space");

    await expect(ana.upload(Buffer.alloc(disk.size))).rejects.toThrow(/^507.*disk is full;/);
    expect(await fillStore(box, "ana")).toMatchObject({
      outcome: "403 DSQuotaExceededException",
      message: expect.stringMatching(/disk is full for user ana, who has [\d.]+ MiB of files.*creel space/),
    });
    expect((await ana.space()).files).toBeGreaterThan(0.85 * disk.free);
    await expect(ana.upload(randomBytes(64 * kibibyte))).rejects.toThrow(/^507.*full for user ana/);
    await new WebHdfs(box, "ana").must("MKDIRS", "/user/ana");
    for (const user of ["cy", "di"]) expect((await fillStore(box, user)).message).toContain(`full for user ${user}`);

    await new WebHdfs(box, "bo").write("/user/bo/small", "1");
    await bo.upload(Buffer.from("2"));
    const id = await bo.submit({ command: "head -c 4K /dev/zero; echo 3 >result" });
    expect(await box.finished(id)).toMatchObject({ state: "succeeded", hasOutputs: true });
    await expect.poll(bo.space, patience).toMatchObject({ files: 1, cache: 1, logs: 4 * kibibyte });

    await new WebHdfs(box, "ana").must("DELETE", "/user/ana", { recursive: true });
    await expect.poll(() => ana.upload(randomBytes(64 * kibibyte)).then(Boolean, String), patience).toBe(true);
  });

  test("one user's outputs and logs wait for space while another's are stored, and go on once some are removed", async () => {
    const box = newSandbox();
    await box.startServer([], await smallDisk(box));
    await box.startAgent();
    const [ana, bo] = [apiOf(box, "ana"), apiOf(box, "bo")];
    const making = (bytes: number) => ({ command: `head -c ${bytes} /dev/urandom >result` });
    const first = await ana.submit(making((await ana.space()).available - 400 * kibibyte));
    expect(await box.finished(first)).toMatchObject({ state: "succeeded" });

    const second = await ana.submit(making(900 * kibibyte));
    await expect
      .poll(async () => (await box.app(second)).diagnostics, patience)
      .toMatch(/waits to store its outputs, because .* full for user ana, who has [\d.]+ MiB of outputs/);
    await box.finished(await ana.submit({ command: `head -c ${900 * kibibyte} /dev/urandom` }));
    const other = await bo.submit({ command: "head -c 4K /dev/zero; echo small >result" });
    expect(await box.finished(other)).toMatchObject({ state: "succeeded", hasOutputs: true });
    await expect.poll(bo.space, patience).toMatchObject({ logs: 4 * kibibyte });
    expect(await ana.space()).toMatchObject({ logs: 0 });

    expect((await box.creel(["space"])).stdout).toMatch(new RegExp(`LARGEST OUTPUTS.*\\n${first} +ana`));
    expect((await box.creel(["outputs", "rm", first])).stdout).toMatch(/^removed 1 file \([\d.]+ MiB\) of /);
    expect(await box.finished(second)).toMatchObject({ state: "succeeded", containers: 1 });
    await expect.poll(ana.space, patience).toMatchObject({ logs: 900 * kibibyte });
  });
}
