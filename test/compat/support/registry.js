import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { runProgram } from "./install.js";

// Plain JavaScript, so that the benchmarks can use it without a loader.

/**
 * Debian's docker-registry on loopback. Call `close` at the end.
 *
 * With `logins`, a list of `USER:PASSWORD`, it serves nobody else. With `tls`, a `cert` and a `key` in PEM, it speaks HTTPS.
 * For a network namespace, `prefix` is the command that enters it.
 */
export async function startRegistry({ logins = [], tls = undefined, prefix = [] } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "creel-registry-"));
  const saved = (name, text) => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  const run = (...command) => runProgram([...prefix, ...command][0], [...prefix, ...command].slice(1));
  const passwords = await Promise.all(logins.map(htpasswdLine));
  const config = {
    version: "0.1",
    storage: { filesystem: { rootdirectory: join(folder, "data") } },
    http: {
      addr: "127.0.0.1:0",
      tls: tls && { certificate: saved("cert.pem", tls.cert), key: saved("key.pem", tls.key) },
    },
    auth: logins[0] && { htpasswd: { realm: "test", path: saved("htpasswd", passwords.join("")) } },
  };
  // It must not outlive a test run that is killed.
  const serve = ["setpriv", "--pdeathsig", "KILL", "docker-registry", "serve"];
  const [program, ...args] = [...prefix, ...serve, saved("config.yml", JSON.stringify(config))];
  const child = spawn(program, args, { env: { PATH: process.env.PATH }, stdio: ["ignore", "pipe", "pipe"] });
  const ended = once(child, "close");
  const accessLog = createInterface(child.stdout);
  const lines = [];
  accessLog.on("line", (line) => lines.push(line));
  const host = await new Promise((resolve, reject) => {
    let printed = "";
    child.stderr.on("data", (text) => {
      printed = (printed + text).slice(-10_000);
      const found = /listening on (127\.0\.0\.1:\d+)\D/.exec(printed);
      if (found) resolve(found[1]);
    });
    ended.then(() => reject(new Error(`docker-registry ended:\n${printed}`)), reject);
  });

  /** Those that Creel has made so far, such as `GET /v2/debian/blobs/sha256:… 200`. */
  async function requests() {
    // The log comes through a pipe, so a request of our own marks how far it has to be read.
    const mark = randomUUID();
    await run("curl", "-sk", "--noproxy", "*", `${tls ? "https" : "http"}://${host}/${mark}`);
    while (!lines.some((line) => line.includes(mark))) await once(accessLog, "line");
    return lines.flatMap((line) => /"(\w+ \S+) HTTP\S+"( \d+) .*"creel/.exec(line)?.slice(1).join("") ?? []);
  }

  return {
    /** With the port, as an image's name begins. */
    host,
    requests,
    /** The digest of each blob that Creel was sent, once for each time. An image has one for each layer, and its config. */
    blobRequests: async () => (await requests()).flatMap((each) => /^GET .*\/blobs\/(\S+) 20/.exec(each)?.[1] ?? []),
    /** Takes an image of image-builds.js, a name such as `team/train:1`, and any flags for `skopeo copy`. */
    async push(image, name, ...flags) {
      const digestFile = join(folder, randomUUID());
      const login = logins[0] ? ["--dest-creds", logins[0]] : [];
      const common = ["--quiet", "--insecure-policy", "--dest-tls-verify=false", "--digestfile", digestFile];
      await run("skopeo", "copy", ...common, ...login, ...flags, `oci:${image}`, `docker://${host}/${name}`);
      return { name: `${host}/${name}`, digest: readFileSync(digestFile, "utf8") };
    },
    async close() {
      child.kill("SIGKILL");
      await ended;
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** The registry takes only bcrypt, which Node lacks and the C library has. */
async function htpasswdLine(login) {
  const [, user, password] = /^([^:]*):(.*)$/s.exec(login);
  const hash = await runProgram("perl", ["-e", "print crypt(shift, shift)", password, `$2y$04$${".".repeat(22)}`]);
  return `${user}:${hash}\n`;
}
