import { pino } from "pino";
import { NodeCache } from "../../../dist/agent/files/node-cache.js";
import { ImageStore } from "../../../dist/agent/images/store.js";
import { imageNameOf } from "../../../dist/model/image-name.js";

// Opens an image as an agent does, in a process that can have its own account, disk and authorities, and can be killed.
// It prints the image, or the failure.

const [folder, name] = process.argv.slice(2);
const log = pino({ level: "silent" });
const store = new ImageStore(new NodeCache(folder, "boot", 1e10, log), { allowedRegistries: [] }, log);
const { signal } = new AbortController();
const request = { name: imageNameOf(name), login: process.env.LOGIN, stopping: signal };
const owner = { uid: process.getuid(), gid: process.getgid() };
try {
  const digest = await store.resolve(request);
  console.log(JSON.stringify(await store.open({ ...request, digest, owner }, () => {}, signal)));
} catch ({ message, code }) {
  console.log(JSON.stringify({ message, code }));
}
