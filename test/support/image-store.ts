import { existsSync, lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { expect, onTestFinished } from "vitest";
// The store forks a program, which exists only in the build.
import { NodeCache } from "../../dist/agent/files/node-cache.js";
import { ImageStore } from "../../dist/agent/images/store.js";
import { imageNameOf } from "../../src/model/image-name.ts";
import { newSandbox } from "./processes.ts";

export const never = () => new AbortController().signal;

/** An agent's images with no agent around them. With the `box` of an earlier one, it is that agent after a restart. */
export function newImageNode({ box = newSandbox(), bootId = "boot", maxBytes = 1e9, allowedRegistries = [] } = {}) {
  const warnings: string[] = [];
  const log = pino({ level: "warn" }, { write: (line) => warnings.push(JSON.parse(line).msg) });
  const cache = new NodeCache(box.dir, bootId, maxBytes, log);
  const store = new ImageStore(cache, { allowedRegistries }, log);
  const ended = new AbortController();
  onTestFinished(() => ended.abort());
  const entries = () => readdirSync(box.path("cache"));

  const resolve = (name: string, login?: string) =>
    store.resolve({ name: imageNameOf(name), login, stopping: ended.signal });
  async function open({ name, digest = undefined }, { onProgress = (_) => {}, until = never(), ...more } = {}) {
    digest ??= await resolve(name, more.login);
    return store.open({ name: imageNameOf(name), digest, stopping: ended.signal, ...more }, onProgress, until);
  }

  /** Returns the error, once nothing half done is left. */
  async function expectFailure(image, message: RegExp | string, options = {}) {
    const error = await open(image, options).then(
      () => expect.unreachable("the image was opened"),
      (error) => error,
    );
    expect(error.message).toContain(`could not pull the image ${image.name}: `);
    expect(error.message).toMatch(message);
    await expect.poll(() => entries().filter((id) => !existsSync(box.path("cache", id, "entry.json")))).toEqual([]);
    return error;
  }

  return { box, cache, store, warnings, entries, resolve, open, expectFailure };
}

/** Each file's text, and `-> TARGET` for a link, by path. A folder is listed only if it is empty. */
export function contentsOf(root: string, folder = ""): Record<string, string> {
  const names = readdirSync(join(root, folder));
  if (names.length === 0 && folder) return { [`${folder}/`]: "" };
  const parts = names.map((own) => {
    const [name, path] = [join(folder, own), join(root, folder, own)];
    const found = lstatSync(path);
    if (found.isDirectory()) return contentsOf(root, name);
    if (found.isSymbolicLink()) return { [name]: `-> ${readlinkSync(path)}` };
    return { [name]: found.isFile() ? readFileSync(path, "utf8") : found.isFIFO() ? "FIFO" : "device" };
  });
  return Object.assign({}, ...parts);
}
