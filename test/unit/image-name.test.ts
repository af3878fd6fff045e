import { expect, test } from "vitest";
import { formatImageName, imageNameOf, parseImageName, registryNamed } from "../../src/model/image-name.ts";

const digest = `sha256:${"ab".repeat(32)}`;

test.each([
  ["debian", "docker.io/library/debian:latest"],
  ["debian:12", "docker.io/library/debian:12"],
  ["apache/spark:4.0.0-python3", "docker.io/apache/spark:4.0.0-python3"],
  ["docker.io/debian", "docker.io/library/debian:latest"],
  ["index.docker.io/library/debian", "docker.io/library/debian:latest"],
  ["localhost", "docker.io/library/localhost:latest"],
  ["localhost:5000", "docker.io/library/localhost:5000"],
  ["localhost/app", "localhost/app:latest"],
  ["registry:5000/app", "registry:5000/app:latest"],
  ["Registry.Example/a/b__c/d--e.f:V1_x", "registry.example/a/b__c/d--e.f:V1_x"],
  ["[::1]:5000/app:1", "[::1]:5000/app:1"],
  [`debian@${digest}`, `docker.io/library/debian@${digest}`],
  [`debian:12@${digest}`, `docker.io/library/debian@${digest}`],
])("%s is %s", (text, whole) => {
  expect(formatImageName(imageNameOf(text))).toBe(whole);
  expect(formatImageName(imageNameOf(whole))).toBe(whole);
});

test.each([
  ["", "in small letters"],
  ["Debian", "in small letters"],
  ["debian ", "in small letters"],
  ["registry.example/a/../b", "in small letters"],
  ["registry.example//b", "in small letters"],
  ["debian:", "must have a tag"],
  ["debian:-1", "must have a tag"],
  ["debian:12\n", "must have a tag"],
  [`debian:${"1".repeat(129)}`, "must have a tag"],
  ["debian@sha256:abc", "64 hex digits"],
  [`debian@${digest}@${digest}`, "64 hex digits"],
  ["docker://debian", "no scheme"],
  ["registry.example:99999/app", "a registry's host"],
  ["a".repeat(256), "too long"],
])("%j is refused", (text, problem) => {
  expect(parseImageName(text)).toEqual({ problem: expect.stringContaining(problem) });
  expect(() => imageNameOf(text)).toThrow(problem);
});

test("a registry's host has one spelling", () => {
  const hosts = ["Registry-1.Docker.io", "Registry.Example:5000", "https://registry.example", "a/b", ""];
  expect(hosts.map(registryNamed)).toEqual(["docker.io", "registry.example:5000", undefined, undefined, undefined]);
});
