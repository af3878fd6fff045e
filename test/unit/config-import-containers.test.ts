import { expect, test } from "vitest";
import { imported, properties } from "../support/hadoop-conf.ts";

const site = (values) =>
  imported({ "yarn-site.xml": properties(values, "yarn."), "fair-scheduler.xml": "<allocations/>" });
const scheduler = (kind) => ({ "resourcemanager.scheduler.class": `${kind}Scheduler` });
const [minimum, increment] = ["scheduler.minimum-allocation-mb", "scheduler.increment-allocation-mb"];
const warningsOf = (values) => site({ ...scheduler("Capacity"), ...values }).warnings;

test.each([
  ["Capacity", {}, undefined, undefined],
  ["Capacity", { [minimum]: 1024 }, "1G", "1024"],
  ["Capacity", { [minimum]: 256, [increment]: 1024 }, "256M", "256"],
  ["Capacity", { [minimum]: 256, "resource-types.memory-mb.minimum-allocation": 512 }, "512M", "512"],
  ["Capacity", { [minimum]: 1 }, "1M", undefined],
  ["Fair", { [minimum]: 128 }, "1G", "1024"],
  ["Fair", { [minimum]: 0, [increment]: 512 }, "512M", "512"],
  ["Fair", { [minimum]: 0, [increment]: 1 }, "0M", undefined],
  ["Fair", { "resource-types.memory-mb.increment-allocation": "2Gi" }, "2G", "2048"],
])("the %sScheduler with %j gives a minimum of %s, and a warning of its step of %s", (kind, values, mem, step) => {
  const { minimumAllocation, warnings } = site({ ...scheduler(kind), ...values });
  expect(minimumAllocation?.mem).toBe(mem);
  expect(/multiple of (\d+) MiB.* will be killed/.exec(warnings.join())?.[1]).toBe(step);
});

test("a minimum that is no size is refused with its line", () => {
  expect(() => warningsOf({ [minimum]: "lots" })).toThrow(/line 3: .*minimum-allocation-mb: "lots" must be a whole/);
});

test.each([
  [{ "pmem-check-enabled": false }, ["pmem-check-enabled"]],
  [{ "container-monitor.enabled": "FALSE" }, ["container-monitor.enabled"]],
  [{ "pmem-check-enabled": true, "vmem-check-enabled": false }, []],
  [{ "pmem-check-enabled": false, "resource.memory.enabled": true }, []],
  [
    { "elastic-memory-control.enabled": true, "resource.memory.enabled": true, "resource.memory.enforced": false },
    ["elastic-memory-control.enabled"],
  ],
])("with %j, the warning that jobs will fail names %j", (values, keys) => {
  const warnings = warningsOf(
    Object.fromEntries(Object.entries(values).map(([key, on]) => [`nodemanager.${key}`, on])),
  );
  expect(warnings.map((text) => /nodemanager\.(\S+): .* Creel kills .* will fail/.exec(text)?.[1])).toEqual(keys);
});

test("only the auxiliary services that nodes lack get a warning", () => {
  const services = "nodemanager.aux-services";
  expect(warningsOf({ [services]: "mapreduce_shuffle, spark_shuffle, spark2_shuffle" })).toEqual([]);
  expect(warningsOf({ [services]: "mapreduce_shuffle,tez_shuffle" })).toEqual([
    expect.stringMatching(/aux-services: .* a job that needs tez_shuffle will fail/),
  ]);
});

test("a proxy on the web port gets no flag, since two listeners cannot share a port", () => {
  const addresses = { "resourcemanager.webapp.address": "localhost:8188", "web-proxy.address": "localhost:8188" };
  expect(site(addresses).flags).toBe("--host localhost --port 8188");
});
