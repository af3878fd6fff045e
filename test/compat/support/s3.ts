import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { paginateListObjectsV2, S3Client } from "@aws-sdk/client-s3";
import { installFromCondaForge } from "./install.js";

const credentials = { accessKeyId: "creel-test-key", secretAccessKey: "creel-test-secret-0f9a" };

/** Keeps an SDK from the machine's own AWS settings, and from looking for a metadata service. */
export const awsIsolation = {
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_CONFIG_FILE: "/dev/null",
  AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
};
for (const name of Object.keys(process.env)) if (name.startsWith("AWS_")) delete process.env[name];
Object.assign(process.env, awsIsolation);

/**
 * A real MinIO with the bucket `creel`. Give Creel's processes `env`, and call `close` at the end.
 *
 * For a network namespace, `prefix` is the command that enters it and `host` an address in it. `client` and `keys` then
 * work only where this process has a route to that address.
 */
export async function startS3({ host = "127.0.0.1", prefix = [] as string[] } = {}) {
  const programs = await installFromCondaForge("minio", ["minio-server=2025.01.20.14.49.07"]);
  const folder = mkdtempSync(join(tmpdir(), "creel-s3-"));
  const data = join(folder, "data");
  let port = "0";
  let running: { child: ReturnType<typeof spawn>; ended: Promise<unknown> };

  async function start() {
    const minio = [join(programs, "minio"), "server", "--address", `${host}:${port}`, data];
    // It must not outlive a test run that is killed.
    const [program, ...args] = [...prefix, "setpriv", "--pdeathsig", "KILL", ...minio];
    const env = {
      PATH: process.env.PATH,
      HOME: folder,
      MINIO_ROOT_USER: credentials.accessKeyId,
      MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
      MINIO_UPDATE: "off",
      MINIO_CALLHOME_ENABLE: "off",
      MINIO_BROWSER: "off",
      // Otherwise it sets gigabytes of buffers aside.
      MINIO_CI_CD: "on",
    };
    const child = spawn(program, args, { env, stdio: ["ignore", "pipe", "pipe"] });
    running = { child, ended: once(child, "close") };
    let printed = "";
    port = await new Promise((resolve, reject) => {
      for (const stream of [child.stdout, child.stderr]) {
        stream.on("data", (text) => {
          printed += text;
          const found = /API: http:\/\/\S+:(\d+)\s/.exec(printed);
          if (found) resolve(found[1]);
        });
      }
      running.ended.then(() => reject(new Error(`MinIO ended:\n${printed}`)), reject);
    });
  }

  async function stop() {
    running.child.kill("SIGKILL");
    await running.ended;
  }

  // Each folder of its data is a bucket.
  mkdirSync(join(data, "creel"), { recursive: true });
  await start();
  const endpoint = `http://${host}:${port}`;
  const client = new S3Client({ endpoint, credentials, region: "us-east-1", forcePathStyle: true });
  return {
    env: {
      ...awsIsolation,
      AWS_ENDPOINT_URL: endpoint,
      AWS_ACCESS_KEY_ID: credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    },
    client,
    /** After `stop`, it comes back with the same port and objects. */
    start,
    stop,
    /** SIGSTOP makes it silent, until SIGCONT. */
    signal: (name: NodeJS.Signals) => running.child.kill(name),
    async keys(Prefix: string) {
      const keys: string[] = [];
      for await (const page of paginateListObjectsV2({ client }, { Bucket: "creel", Prefix }))
        keys.push(...(page.Contents ?? []).map((object) => object.Key as string));
      return keys;
    },
    async close() {
      client.destroy();
      await stop();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

export type S3Server = Awaited<ReturnType<typeof startS3>>;
