// What a test needs to run a job from an image:
//
//   const registry = await startRegistry();
//   const image = await deriveImage(await busyboxImage(), { files: { "app/run.sh": "echo hi" }, cmd: ["sh", "/app/run.sh"] });
//   const { name, digest } = await registry.push(image, "team/app:1");

export { busyboxImage, changeImage, debianImage, deriveImage, staticImage } from "./image-builds.js";
export { startRegistry } from "./registry.js";
