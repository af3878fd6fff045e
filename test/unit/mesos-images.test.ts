import { fromJson } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { TaskInfoSchema } from "../../src/protocols/mesos/scheduler_pb.ts";
import { readTask } from "../../src/protocols/mesos/tasks.ts";
import { dockerContainer, mesosContainer, task } from "../support/mesos.js";

function launchOf(container, command = "true") {
  const json = task("t", command, { container, agent_id: { value: "n" } });
  return readTask(fromJson(TaskInfoSchema, json, { ignoreUnknownFields: true }), "t", "n", "app", { role: "*" }).launch;
}
const docker = (more?: object, outer?: object) => dockerContainer("team/app:1", more, outer);
const mesos = (more?: object, outer?: object) => mesosContainer("team/app:1", more, outer);
const volume = (more) => docker({}, { volumes: [{ container_path: "/in", host_path: "/data", mode: "RO", ...more }] });
const withConfig = (more) => mesos({ docker: { name: "a", ...more } });

test("either type names an image, with volumes and a host name", () => {
  const volumes = [
    { container_path: "/in", host_path: "/data", mode: "RO" },
    { container_path: "/etc/passwd", host_path: "/etc/passwd", mode: "RO" },
    { container_path: "/out", mode: "RW", source: { type: "HOST_PATH", host_path: { path: "/results" } } },
  ];
  const mounts = [
    { source: "/data", target: "/in", readOnly: true },
    { source: "/results", target: "/out", readOnly: false },
  ];
  const image = { name: "team/app:1", mounts, hostname: "h", usesWorkdir: true };
  for (const type of [docker, mesos]) expect(launchOf(type({}, { volumes, hostname: "h" })).image).toEqual(image);
  expect(launchOf({ type: "MESOS" }).image).toBeUndefined();
});

test.each([
  [docker({ force_pull_image: true, network: "HOST", privileged: false }), "true", { resolvesAgain: true }],
  [mesos({ cached: false }), "true", { resolvesAgain: true }],
  [withConfig({ config: { type: "REFERENCE", reference: { name: "LOGIN" } } }), "true", { secret: "LOGIN" }],
  [docker(), { value: "true", uris: [{ value: "/docker.tar.gz" }] }, { loginFile: ".docker/config.json" }],
])("%j with %j gives %j", (container, command, image) => {
  expect(launchOf(container, command).image).toMatchObject(image);
});

const bare = { shell: false, arguments: ["a", "b"] };
test.each([
  [docker, { value: "a b", arguments: ["c"] }, { kind: "argv", argv: ["/bin/sh", "-c", "a b"] }],
  [docker, { shell: false }, { kind: "entrypoint", args: [] }],
  [docker, bare, { kind: "entrypoint", args: ["a", "b"] }],
  [docker, { ...bare, value: "v" }, { kind: "entrypoint", args: ["v", "a", "b"] }],
  [mesos, { value: "a b" }, { kind: "argv", argv: ["/bin/sh", "-c", "a b"] }],
  [mesos, bare, { kind: "entrypoint", args: ["a", "b"], keepsProgram: true }],
  [mesos, { ...bare, value: "v" }, { kind: "argv", argv: ["v", "b"], name: "a" }],
])("command %#: each type has Mesos' rule", (type, command, expected) => {
  expect(launchOf(type(), command).command).toEqual(expected);
});

test.each([
  [/container.docker is missing/, { type: "DOCKER" }],
  [/container.docker needs the type DOCKER/, docker({}, { type: "MESOS" })],
  [/container.mesos.image needs the type MESOS/, mesos({}, { type: "DOCKER" })],
  [/container.docker.image .*no scheme/, docker({ image: "docker://a" })],
  [/container.mesos.image.docker.name /, withConfig({ name: "A B" })],
  [/container.mesos.image.docker is missing/, mesos({ docker: null })],
  [/container.docker.network/, docker({ network: "BRIDGE" })],
  [/container.docker.port_mappings/, docker({ port_mappings: [{ host_port: 1 }] })],
  [/container.docker.privileged/, docker({ privileged: true })],
  [/"shm-size" in container.docker.parameters/, docker({ parameters: [{ key: "shm-size", value: "1g" }] })],
  [/container.docker.volume_driver/, docker({ volume_driver: "rexray" })],
  [/Appc/, mesos({ type: "APPC" })],
  [/docker.credential.*creel secret set/, withConfig({ credential: { principal: "ana" } })],
  [/docker.config.value/, withConfig({ config: { type: "VALUE", value: { data: "e30=" } } })],
  [/reference.key/, withConfig({ config: { reference: { name: "A", key: "k" } } })],
  [/docker.config, a secret's name/, withConfig({ config: { reference: { name: "/a/b" } } })],
  [/container.hostname must be/, docker({}, { hostname: "a b" })],
  [/host names without an image/, { type: "MESOS", hostname: "h" }],
  [/relative container.volumes\[0\].container_path/, volume({ container_path: "in" })],
  [/relative container.volumes\[0\].host_path/, volume({ host_path: "data" })],
  [/volumes\[0\].container_path cannot be in \/dev/, volume({ container_path: "/dev/x" })],
  [/volumes\[0\].host_path is missing/, volume({ host_path: null })],
  [/volumes\[0\].image/, volume({ image: {} })],
  [/volumes\[0\].source/, volume({ host_path: null, source: { type: "DOCKER_VOLUME" } })],
  [/both host_path and source/, volume({ source: {} })],
  [/mount_propagation/, volume({ host_path: null, source: { host_path: { path: "/a", mount_propagation: {} } } })],
  [/command.value is empty.*shell set to false/, docker(), {}],
  [/command is missing.*shell set to false/, docker(), null],
  [/command.value holds a NUL/, docker(), "a\0"],
  [/\.dockercfg/, docker(), { value: "true", uris: [{ value: "/etc/.dockercfg" }] }],
])("refuses with %s", (why, container, command = "true") => {
  expect(() => launchOf(container, command)).toThrow(why);
});
