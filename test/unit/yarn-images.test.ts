import { expect, test } from "vitest";
import { yarnLaunch } from "../../src/hadoop/yarn/container-runtime.ts";
import { isYarnLaunch } from "../../src/model/launch.ts";
import { runtimeVariables } from "../support/yarn-rest.ts";

const launchOf = (settings, words = ["java", "Main"]) => yarnLaunch(words, runtimeVariables(settings), []);
const docker = { TYPE: "docker", DOCKER_IMAGE: "team/spark:4" };

test.each([{ DOCKER_IMAGE: " " }, { TYPE: "", DOCKER_IMAGE: "" }, { TYPE: "default" }])(
  "with %j, no other variable means anything",
  (type) => {
    const launch = launchOf({ DOCKER_IMAGE: "a", ...type, DOCKER_RUN_PRIVILEGED_CONTAINER: "true", DOCKER_X: "1" });
    expect([launch.image, launch.command]).toEqual([undefined, { kind: "yarn", text: "java Main" }]);
  },
);

test("Docker's variables become an image, without the mounts that every image has", () => {
  const launch = launchOf({
    TYPE: "Docker ",
    DOCKER_IMAGE: " team/spark:4\r",
    DOCKER_MOUNTS: "/opt/h:/h:ro,/etc/passwd:/etc/passwd:ro, /etc/group:/etc/group,/data:/data,/etc/passwd:/p:RW,",
    DOCKER_TMPFS_MOUNTS: "/run,/scratch",
    DOCKER_CONTAINER_HOSTNAME: "worker",
    DOCKER_CLIENT_CONFIG: "/user/ana/config.json",
    DOCKER_CONTAINER_NETWORK: "host",
    DOCKER_RUN_PRIVILEGED_CONTAINER: "false",
    DOCKER_RUN_OVERRIDE_DISABLE: "false",
    DOCKER_DELAYED_REMOVAL: "true",
    DOCKER_PORTS_MAPPING: "",
    DOCKER_RUNTIME: "runc",
    YARN_SYSFS_ENABLE: "false",
    RUNC_IMAGE: "other",
  });
  expect(launch.command).toEqual({ kind: "yarn", text: "java Main" });
  expect(launch.image).toEqual({
    name: "team/spark:4",
    mounts: [
      { source: "/opt/h", target: "/h", readOnly: true },
      { source: "/data", target: "/data", readOnly: false },
      { source: "/etc/passwd", target: "/p", readOnly: false },
    ],
    tmpfs: ["/run", "/scratch"],
    hostname: "worker",
    loginFile: launch.files[0].path,
    hidesLoginFile: true,
  });
  expect(launch.files).toMatchObject([{ source: { kind: "webhdfs", path: "/user/ana/config.json" } }]);
  expect(launch.files[0]).not.toHaveProperty("share");
});

test("the type runc has its own variables", () => {
  const own = { RUNC_IMAGE: "b", RUNC_MOUNTS: "/a:/b:ro", RUNC_CONTAINER_HOSTNAME: "h" };
  expect(launchOf({ ...docker, DOCKER_MOUNTS: "/c:/c", TYPE: "runc", ...own }).image).toEqual({
    name: "b",
    mounts: [{ source: "/a", target: "/b", readOnly: true }],
    hostname: "h",
  });
});

test.each([
  [[], []],
  [
    ["--name,a b", "c"],
    ["--name", "a b", "c"],
  ],
])("the entry point gets %j as %j", (words, args) => {
  const launch = launchOf({ ...docker, DOCKER_RUN_OVERRIDE_DISABLE: "true" }, words);
  expect([launch.command, isYarnLaunch(launch)]).toEqual([{ kind: "entrypoint", args }, true]);
});

test.each([
  [{ TYPE: "javasandbox" }, /TYPE cannot be "javasandbox"/],
  [{ TYPE: "" }, /DOCKER_IMAGE needs \w+TYPE; set that to docker .* or to default/],
  [{ TYPE: "", DOCKER_IMAGE: "", RUNC_IMAGE: "a" }, /RUNC_IMAGE needs \w+TYPE; set that to runc/],
  [{ DOCKER_IMAGE: "" }, /DOCKER_IMAGE is missing/],
  [{ TYPE: "runc" }, /RUNC_IMAGE is missing/],
  [{ DOCKER_IMAGE: "docker://a" }, /DOCKER_IMAGE .*no scheme/],
  [{ DOCKER_MOUNT: "/a:/a" }, /DOCKER_MOUNT" is not supported/],
  [{ DOCKER_MOUNTS: "/a" }, /DOCKER_MOUNTS cannot have "\/a": write SOURCE:TARGET/],
  [{ DOCKER_MOUNTS: "/a:/a:ro;/b:/b" }, /DOCKER_MOUNTS .*commas between/],
  [{ DOCKER_MOUNTS: "/a:/a:ro+rshared" }, /DOCKER_MOUNTS .*propagation/],
  [{ DOCKER_MOUNTS: "krb5.conf:/etc/krb5.conf:ro" }, /DOCKER_MOUNTS .*local resource/],
  [{ DOCKER_MOUNTS: "/etc/group:/etc/group,/a:/proc/a" }, /DOCKER_MOUNTS has the target "\/proc\/a", which cannot/],
  [{ DOCKER_MOUNTS: "/a/../b:/b" }, /DOCKER_MOUNTS has the source .*"\.\."/],
  [{ DOCKER_MOUNTS: "/a:/a,".repeat(101) }, /DOCKER_MOUNTS has more than 100/],
  [{ DOCKER_TMPFS_MOUNTS: "run" }, /DOCKER_TMPFS_MOUNTS has "run", which must be an absolute/],
  [{ DOCKER_TMPFS_MOUNTS: "/run:size=64m" }, /DOCKER_TMPFS_MOUNTS cannot have "\/run:size=64m": options/],
  [{ DOCKER_CONTAINER_HOSTNAME: "a b" }, /DOCKER_CONTAINER_HOSTNAME must be a host name/],
  [{ DOCKER_CLIENT_CONFIG: "ftp:///config.json" }, /DOCKER_CLIENT_CONFIG is refused: ftp:/],
  [{ DOCKER_CLIENT_CONFIG: "ana:hunter2" }, /^(?!.*hunter2).*DOCKER_CLIENT_CONFIG must be the URL/],
  [{ DOCKER_CONTAINER_NETWORK: "bridge" }, /DOCKER_CONTAINER_NETWORK cannot be "bridge"/],
  [{ DOCKER_PORTS_MAPPING: "80:80" }, /DOCKER_PORTS_MAPPING cannot be/],
  [{ DOCKER_CONTAINER_PID_NAMESPACE: "host" }, /DOCKER_CONTAINER_PID_NAMESPACE cannot be/],
  [{ DOCKER_RUN_PRIVILEGED_CONTAINER: "true" }, /DOCKER_RUN_PRIVILEGED_CONTAINER cannot be/],
  [{ TYPE: "runc", RUNC_IMAGE: "a", RUNC_RUN_PRIVILEGED_CONTAINER: "true" }, /RUNC_RUN_PRIVILEGED_CONTAINER cannot be/],
  [{ DOCKER_SERVICE_MODE: "true" }, /DOCKER_SERVICE_MODE cannot be/],
  [{ DOCKER_RUNTIME: "nvidia" }, /DOCKER_RUNTIME cannot be "nvidia".*yarn.io\/gpu/],
  [{ DOCKER_LOCAL_RESOURCE_MOUNTS: "a:/a" }, /DOCKER_LOCAL_RESOURCE_MOUNTS cannot be/],
  [{ YARN_SYSFS_ENABLE: "true" }, /YARN_SYSFS_ENABLE cannot be/],
  [{ DOCKER_RUN_OVERRIDE_DISABLE: "yes" }, /OVERRIDE_DISABLE must be true or false/],
  [{ DOCKER_RUN_OVERRIDE_DISABLE: "true" }, /OVERRIDE_DISABLE .*"<LOG_DIR>" is not expanded/],
])("%j is refused by name", (settings, why) => {
  expect(() => launchOf({ ...docker, ...settings }, ["a", "1><LOG_DIR>/stdout"])).toThrow(why);
});
