import { spawn } from "node:child_process";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { tarOf } from "../support/archives.ts";
import { dockerContainer, Framework, mesosContainer, task } from "../support/mesos.js";
import { setSecret } from "../support/secrets.ts";
import { startCluster, withImages } from "./support/image-jobs.ts";
import { busyboxImage, startRegistry } from "./support/images.ts";
import { buildWithGo } from "./support/install.js";

const images = withImages();

async function startFramework() {
  const { box } = await startCluster();
  const framework = await Framework.subscribe(box, {
    user: (await box.app(await box.submit({ command: "true" }))).user,
  });
  let count = 0;
  return { box, framework, run: (container, command) => framework.run(task(`t${count++}`, command, { container })) };
}

test("[quick] mesos-go launches tasks from an image, by either type of container", async () => {
  const program = await buildWithGo("mesos-go", join(import.meta.dirname, "support/mesos"));
  const { box } = await startCluster(["--allow-mount", "/tmp:ro", "--attributes", "rackid:r1;level:3"]);
  const data = dirname(box.write("input/set", "rows\n"));
  const image = await images.push("app:1", { files: { "app/own": "image\n" }, workingDir: "/app" });
  const command = 'echo $(cat own /in/set) $(hostname); ! touch /in/x && touch "$MESOS_SANDBOX/x" "$CREEL_FILES/x"';
  const framework = spawn(program, [box.url, "ana", "unused", command, image, data]);
  onTestFinished(() => void framework.kill("SIGKILL"));
  let output = "";
  for (const stream of [framework.stdout, framework.stderr])
    stream.on("data", (text) => {
      output += text;
    });
  for (const name of ["text", "scalar"]) await expect.poll(() => output).toContain(`update ${name} TASK_FINISHED\n`);
  const containers = await box.containers(/subscribed (\S+)/.exec(output)[1]);
  expect(containers).toHaveLength(2);
  for (const { id, task } of containers)
    expect(await box.api("GET", `/containers/${id}/logs/stdout`)).toBe(`image rows ${task.id}\n`);
});

test("a task's command follows Mesos' rules, and its tag is looked up again only if it says so", async () => {
  const { run } = await startFramework();
  const push = (word: string) => images.push("moving:1", { cmd: ["echo", word] });
  const image = await push("first");
  const printed = async (container, more = {}) => (await run(container, { shell: false, ...more })).stdout;
  expect(await printed(dockerContainer(image))).toBe("first\n");
  await push("second");
  expect(await printed(mesosContainer(image))).toBe("first\n");
  expect(await printed(dockerContainer(image, { force_pull_image: true }))).toBe("second\n");
  expect(await printed(mesosContainer(image), { arguments: ["own"] })).toBe("own\n");

  const renamed = { shell: false, value: "/bin/bash", arguments: ["other", "-c", "echo $0"] };
  expect(await printed(mesosContainer(images.debian), renamed)).toBe("other\n");
  expect(await run(mesosContainer(image), renamed)).toMatchObject({
    state: "TASK_FAILED",
    message: expect.stringMatching(/no bash to start a program under another name/),
  });
});

test("a task logs in to a registry by a secret or by a fetched config.json, and never by a link", async () => {
  const { box, framework, run } = await startFramework();
  const registry = await startRegistry({ logins: ["ana:word"] });
  onTestFinished(() => registry.close());
  const { name } = await registry.push(await busyboxImage(), "private:1");
  const text = JSON.stringify({ auths: { [registry.host]: { auth: btoa("ana:word") } } });
  const nodes = box.write("nodes/config.json", text);
  const withArchive = (file: string, member: object) =>
    run(dockerContainer(name), { value: "true", uris: [{ value: box.write(file, tarOf([member])) }] });
  const failure = (why: RegExp) => ({ state: "TASK_FAILED", message: expect.stringMatching(why) });

  expect((await withArchive("docker.tar", { path: ".docker/config.json", text })).state).toBe("TASK_FINISHED");
  expect(await withArchive("other.tar", { path: "other", text })).toMatchObject(failure(/private.*login/));
  const link = { path: ".docker", symlink: dirname(nodes) };
  expect(await withArchive("link.tar", link)).toMatchObject(failure(/login is a link/));

  const bySecret = mesosContainer(name, {
    docker: { name, config: { type: "REFERENCE", reference: { name: "LOGIN" } } },
  });
  await framework.launch(task("early", "true", { container: bySecret }));
  expect(await framework.end("early")).toMatchObject(failure(/has no secret LOGIN/));
  await setSecret(box, "LOGIN", text);
  expect((await run(bySecret, "true")).state).toBe("TASK_FINISHED");
});
