import { expect, onTestFinished, test } from "vitest";
import { WebHdfs } from "../support/webhdfs.ts";
import { entries, job, runtimeVariables, YarnRest } from "../support/yarn-rest.ts";
import { YarnRpc } from "../support/yarn-rpc.ts";
import { newAccountsMachine } from "./support/accounts-machine.ts";
import { startCluster, withImages } from "./support/image-jobs.ts";
import { debianImage, deriveImage, startRegistry } from "./support/images.ts";

const images = withImages();
const inImage = (image: string) =>
  Object.entries(runtimeVariables({ TYPE: "runc", RUNC_IMAGE: image })).map(([name, value]) => ({ name, value }));

test.for([
  ["[quick] with tokens", "root", "ana"],
  ["under an unprivileged agent", "cy", "root"],
])("%s, a YARN command runs in a private image, and can be entered", async ([, account, login]) => {
  const registry = await startRegistry({ logins: ["ana:pass word"] });
  onTestFinished(() => registry.close());
  const changes = { env: { JAVA_HOME: "/image/java" }, entrypoint: ["printf", "[%s]"] };
  const { name } = await registry.push(await deriveImage(await debianImage(), changes), "private:1");
  const { box, sh, startServer, startAgent } = await newAccountsMachine();
  sh("mkdir /mnt/data; echo rows >/mnt/data/set");
  await startServer(account);
  await startAgent(account, ["--allow-mount", "/mnt/data:ro"], { env: { JAVA_HOME: "/node/java" } });
  const { token } = await box.api("POST", "/tokens", { user: "ana" });
  const config = { auths: { [registry.host]: { auth: btoa("ana:pass word") } } };
  await new WebHdfs(box, "ana", token).write("/user/ana/config.json", JSON.stringify(config));
  const rest = new YarnRest(box.url, { authorization: `Bearer ${token}` });
  const submit = (command: string, more = {}, env = {}) => {
    const settings = { TYPE: "docker", DOCKER_IMAGE: name, DOCKER_CLIENT_CONFIG: "/user/ana/config.json", ...more };
    return rest.submit(job(command, { spec: { environment: entries({ ...runtimeVariables(settings), ...env }) } }));
  };

  const describe =
    "echo $(id -un) $(hostname) $(stat -fc %T /fast) $(cat /in/set) $CLASSPATH $(grep -Rl auths . | wc -l)";
  const id = await submit(
    `{ ${describe}; ls $HADOOP_CONF_DIR; } 1><LOG_DIR>/stdout; echo more >><LOG_DIR>/extra; echo piped >&2; sleep 600`,
    {
      DOCKER_MOUNTS: "/etc/passwd:/etc/passwd:ro,/etc/group:/etc/group:ro,/mnt/data:/in:ro",
      DOCKER_TMPFS_MOUNTS: "/fast",
      DOCKER_CONTAINER_HOSTNAME: "own-name",
    },
    { CLASSPATH: "{{JAVA_HOME}}/lib<CPS>b" },
  );
  await expect.poll(() => box.log(id, "stderr")).toBe("piped\n");
  // The registry's login is not among its files.
  const seen = `${login} own-name tmpfs rows /image/java/lib:b 0\n`;
  expect([await box.log(id), await box.log(id, "extra")]).toEqual([
    `${seen}core-site.xml\nmapred-site.xml\nyarn-site.xml\n`,
    "more\n",
  ]);
  expect(await box.creel(["exec", id, "--", "bash", "-c", describe])).toMatchObject({
    code: 0,
    stdout: seen,
    stderr: "",
  });
  await box.kill(id);

  const own = await submit("a b,$c", { DOCKER_RUN_OVERRIDE_DISABLE: "true" });
  expect([(await rest.ended(own)).finalStatus, await box.log(own)]).toEqual(["SUCCEEDED", "[a b][$c]"]);
  const shell = await registry.push(await deriveImage(await debianImage(), { entrypoint: ["sh", "-c"] }), "shell:1");
  const look = "ls $HADOOP_CONF_DIR; head -c4 $HADOOP_TOKEN_FILE_LOCATION; cd $CREEL_FILES; wc -c <$CREEL_KEY_STORE";
  const given = await submit(look, { DOCKER_RUN_OVERRIDE_DISABLE: "true", DOCKER_IMAGE: shell.name });
  await rest.ended(given);
  expect(await box.log(given)).toMatch(/^core-site.xml\nmapred-site.xml\nyarn-site.xml\nHDTS\d+\n$/);
  const anonymous = await rest.ended(await submit("true", { DOCKER_CLIENT_CONFIG: "" }));
  expect(anonymous.diagnostics).toMatch(/private.*login/);
});

test("an AM's workers leave nodes that cannot run their image, and one that never starts fails the application", async () => {
  const { box } = await startCluster(["--allow-registry", "127.0.0.1:1"]);
  await box.startAgent("birch", ["--resources", "cpus:8;mem:8192"]);
  const rpc = await YarnRpc.of(box);
  const start = async (am, image: string) => {
    const [container] = await am.ask(1);
    expect((await am.start(container, "test ! -e /usr/bin/java", { env: inImage(image) })).failures).toEqual([]);
  };
  const am = await rpc.unmanagedAm();
  await start(am, images.debian);
  expect(await am.nextEnd()).toMatchObject({
    exitStatus: -1000,
    diagnostics: expect.stringMatching(/this node has no --allow-registry/),
  });
  await start(am, images.debian);
  expect((await am.nextEnd()).exitStatus).toBe(0);
  const unknown = `${images.registry.host}/unknown`;
  for (let round = 0; round < 3; round++) {
    await start(am, unknown);
    expect((await am.nextEnd()).exitStatus).toBe(-1000);
  }
  await box.kill(am.id);

  const hopeless = await rpc.unmanagedAm();
  for (let round = 0; round < 3; round++) {
    await start(hopeless, unknown);
    if (round < 2) await hopeless.nextEnd();
  }
  expect(await box.finished(hopeless.id)).toMatchObject({
    state: "failed",
    diagnostics: expect.stringMatching(/its containers cannot start: on node birch, .*unknown/),
  });
});
