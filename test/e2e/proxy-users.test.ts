import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { CreelClient, YarnClient } from "../../src/client/index.ts";
import { parseCredentials } from "../../src/hadoop/security/credentials.ts";
import { sized } from "../../src/hadoop/wire/writable.ts";
import { Framework } from "../support/mesos.js";
import { expectRefusal, newSandbox, printedPids } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { followLog, startTeam } from "../support/team.ts";
import { WebHdfs } from "../support/webhdfs.ts";
import { job, YarnRest } from "../support/yarn-rest.ts";
import { failure, hadoopEnv, tokenOfKind, YarnRpc } from "../support/yarn-rpc.ts";

describe("with tokens", () => {
  const box = new Sandbox();
  let team;
  let livy;
  let ana;

  beforeAll(async () => {
    team = await startTeam(box, {
      groups: { data: ["ana", "bo"] },
      proxyUsers: { livy: ["@data"], admin: ["*"] },
      queues: { default: { admins: ["bo"] } },
    });
    [livy, ana] = [await team.newUser("livy"), await team.newUser("ana")];
  });
  afterEach(() => team.reload());
  afterAll(() => box.close());

  const actAs = (user: string, token: string, path = "/caller") =>
    box.request("GET", `/creel/v1${path}`, { token, headers: { "creel-act-as": encodeURIComponent(user) } });
  const ownerOf = async (id: string) => (await box.finished(id)).user;

  test("every front door runs the work as the named user, and the audit trail has both names", async () => {
    const client = new CreelClient({ url: box.url, token: livy.token, actAs: "ana" });
    const ran = await box.creel(["run", "--as", "ana", "--", "sh", "-c", "echo $USER"], {
      env: { CREEL_TOKEN: livy.token },
    });
    expect(ran.stdout).toBe("ana\n");
    const ids = [
      (await client.submit({ command: "true" })).id,
      await new YarnClient({ url: box.url, token: livy.token, actAs: "ana" }).submit({ command: "true" }),
      await team.rpcWith((await hadoopEnv(box, livy.token, ["--as", "ana"])).credentials).submit("true"),
    ];
    expect(await Promise.all(ids.map(ownerOf))).toEqual(["ana", "ana", "ana"]);
    await livy.files.write("/tmp/for-ana", "text", { doas: "ana" });
    expect(await ana.files.status("/tmp/for-ana")).toMatchObject({ owner: "ana" });
    for (const via of ["native", "yarn-rest", "hadoop-rpc", "webhdfs"])
      await team.server.printed(new RegExp(`outcome=done user=ana realUser=livy tokenId=${livy.id} via=${via}`));
  });

  test("nobody acts for a user whom proxyUsers does not give them", async () => {
    for (const [user, token] of [
      ["cy", livy.token],
      ["@data", livy.token],
      ["data", livy.token],
      ["bo", ana.token],
    ])
      expect((await actAs(user, token)).text).toMatch(/may not act for .*proxyUsers/);
    expect((await livy.rest.offer(job("true"), "?doAs=cy")).status).toBe(403);
    expect((await livy.rest.offer(job("true"), "?doAs=ana&doas=bo")).status).toBe(400);
    expect(await livy.files.outcome("LISTSTATUS", "/", { doas: "cy" })).toBe("403 AccessControlException");
  });

  test("the rights are an ordinary user's, whichever of the two is an admin, and bring no lasting key", async () => {
    expect(JSON.parse((await actAs("bo", livy.token)).text)).toEqual({
      user: "bo",
      realUser: "livy",
      role: "user",
      groups: ["data"],
      adminOf: [],
    });
    for (const user of ["ana", "admin"]) expect((await actAs(user, box.token, "/tokens")).status).toBe(403);
    const { keyStore } = JSON.parse((await actAs("ana", livy.token, "/hadoop-access")).text);
    const certificateIn = (store: string) => Buffer.from(store, "base64").subarray(-200, -20);
    expect(certificateIn(keyStore)).toEqual(certificateIn((await livy.api("GET", "/hadoop-access")).keyStore));
    expect(certificateIn(keyStore)).not.toEqual(certificateIn((await ana.api("GET", "/hadoop-access")).keyStore));
  });

  test("neither the token of the proxy user's job nor its delegation token acts for others", async () => {
    const id = await box.submit({ command: 'echo "$CREEL_TOKEN"; exec sleep 100' }, livy.token);
    await expect.poll(() => box.log(id).catch(() => "")).toMatch(/\n/);
    expect((await actAs("ana", (await box.log(id)).trim())).text).toMatch(/a container never can/);
    await box.kill(id);

    const { credentials } = await hadoopEnv(box, livy.token);
    const names = { user: "ana", realUser: "livy" };
    for (const rpc of [team.rpcWith(credentials, names), team.anonymous.as(names)])
      await expect(rpc.newId()).rejects.toMatchObject(failure("AccessControlException", /creel env --as/));
    for (const query of [{ delegation: delegationIn(credentials) }, {}])
      expect((await new WebHdfs(box, "livy").send("LISTSTATUS", "/", { ...query, doas: "ana" })).message).toMatch(
        /creel env --as/,
      );
  });

  test("a reload takes back what was given: delegation tokens, a followed log and a subscription", async () => {
    const { credentials } = await hadoopEnv(box, livy.token, ["--as", "ana"]);
    const home = () => new WebHdfs(box, "x").send("GETHOMEDIRECTORY", "/", { delegation: delegationIn(credentials) });
    expect((await home()).json).toEqual({ Path: "/user/ana" });
    const gate = box.gate();
    const id = await box.submit({ command: `echo $$; ${gate.wait}; echo later` }, ana.token);
    await printedPids(box, id);
    const log = await followLog(box, id, livy.token, { "creel-act-as": "ana" });
    const framework = await Framework.subscribe(box, {}, { password: livy.token, headers: { "creel-act-as": "ana" } });
    await team.reload({ groups: { data: ["bo"] } });
    expect((await framework.closed()).error.message).toMatch(/livy may not act for ana/);
    gate.open();
    expect(await log.rest).toBe("cut");
    expect((await home()).message).toMatch(/livy may not act for ana/);
    await expect(team.rpcWith(credentials).newId()).rejects.toMatchObject(failure("AccessControlException", /may not/));
  });

  describe("the hooks of creel env", () => {
    /** Reads a hook as Spark's and Hadoop's scripts do, and shows what they would go on with. */
    async function afterHook(hookOf: (variables) => string, args: string[], env = {}) {
      const { variables } = await hadoopEnv(box, livy.token);
      const script = `set -a; . "$0"; printf '%s\\n' "$HADOOP_TOKEN_FILE_LOCATION" "$OWN $CREEL_TOKEN" "$@"`;
      const { status, stdout, stderr } = spawnSync("bash", ["-c", script, hookOf(variables), ...args], {
        env: { PATH: process.env.PATH, ...variables, CREEL_TOKEN: livy.token, SPARK_HOME: box.path("spark"), ...env },
        encoding: "utf8",
      });
      if (status !== 0) return { code: status, stderr };
      const [file, seen, ...left] = stdout.trimEnd().split("\n");
      const rpc = team.rpcWith(parseCredentials(readFileSync(file)));
      return { user: await ownerOf(await rpc.submit("true")), seen: seen?.trim(), left };
    }
    const spark = ({ SPARK_CONF_DIR }) => join(SPARK_CONF_DIR, "spark-env.sh");
    const main = "org.apache.spark.deploy.SparkSubmit";

    test("take --proxy-user from among Spark's options alone, and keep the site's own spark-env.sh", async () => {
      box.write("spark/conf/spark-env.sh", "OWN=kept");
      const [before, after] = [
        [main, "--verbose", "--name", "--proxy-user"],
        ["--conf=a=b c", "job.py", "--proxy-user", "bo"],
      ];
      expect(await afterHook(spark, [...before, "--proxy-user", "ana", ...after])).toEqual({
        user: "ana",
        seen: "kept",
        left: [...before, ...after],
      });
      expect(await afterHook(spark, [main, ...after])).toMatchObject({ user: "livy" });
      expectRefusal(await afterHook(spark, [main, "--proxy-user=c'y $(x)", "job.py"]), /may not act for c'y \$\(x\)/);
    });

    test("take HADOOP_PROXY_USER", async () => {
      const hadoop = ({ HADOOP_CONF_DIR }) => join(HADOOP_CONF_DIR, "shellprofile.d/creel.sh");
      for (const hook of [hadoop, spark])
        expect(await afterHook(hook, [], { HADOOP_PROXY_USER: "bo" })).toMatchObject({ user: "bo" });
    });

    test("leave the options of other users' Spark as they are", async () => {
      expect(readFileSync(spark((await hadoopEnv(box, ana.token)).variables), "utf8")).not.toContain("--proxy-user");
    });
  });
});

test("without tokens anybody acts for anybody, and both names are recorded", async () => {
  const box = newSandbox();
  const server = await box.startServer();
  await (await YarnRpc.of(box, { user: "ana", realUser: "livy" })).submit("true");
  await new YarnRest(box.url).submit(job("true"), "?user.name=livy&doAs=ana");
  await new WebHdfs(box, "livy").must("MKDIRS", "/tmp/made", { doas: "ana" });
  for (const via of ["hadoop-rpc", "yarn-rest", "webhdfs"])
    await server.printed(new RegExp(`outcome=done user=ana realUser=livy via=${via}`));
  expect((await box.api("GET", "/apps")).apps.map(({ user }) => user)).toEqual(["ana", "ana"]);
});

function delegationIn(credentials) {
  const { identifier, password, kind, service } = tokenOfKind(credentials, "WEBHDFS delegation");
  return Buffer.concat([identifier, password, kind, service].map(sized)).toString("base64url");
}
