import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { readSettingsFile } from "../../src/config/cluster/settings-file.ts";
import { Quota } from "../../src/server/traffic/quota.ts";
import { Pacer } from "../../src/server/traffic/relay.ts";
import { Rotation } from "../../src/server/traffic/rotation.ts";
import { newSandbox } from "../support/processes.ts";

function rotationOf(...ids: string[]) {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const rotation = new Rotation();
  const add = (containerId: string) => rotation.add({ containerId, ports: [1] });
  ids.forEach(add);
  const take = (count: number) => Promise.all(Array.from({ length: count }, () => rotation.take(10_000)));
  return { rotation, add, take };
}

const idsOf = (leases) => leases.map((lease) => lease?.instance.containerId ?? "-").join("");

test("a connection goes to the instance that has the fewest, and ties take turns", async () => {
  const { add, take } = rotationOf("a", "b", "c");
  const brief = [];
  for (let turn = 0; turn < 6; turn++) {
    brief.push(...(await take(1)));
    brief.at(-1).release();
  }
  expect(idsOf(brief)).toBe("abcabc");
  expect(idsOf(await take(6))).toBe("abcabc");
  add("d");
  expect(idsOf(await take(6))).toBe("ddabcd");
});

test("an instance that has left keeps its connections, unless its node is lost", async () => {
  const { rotation, add, take } = rotationOf("a", "b");
  const [cut, [first, second]] = [vi.fn(), await take(2)];
  expect(first.connected(cut)).toBe(true);
  rotation.remove("a");
  expect([idsOf(await take(2)), rotation.size, rotation.instances.length]).toEqual(["bb", 1, 1]);
  expect(cut).not.toHaveBeenCalled();
  rotation.remove("a", true);
  expect(cut).toHaveBeenCalledOnce();

  rotation.remove("b");
  expect(second.connected(cut)).toBe(false);
  // It comes back with its three connections counted.
  add("b");
  add("c");
  expect(idsOf(await take(4))).toBe("cccb");
});

test("after a failed connect an instance is passed over, and then tried by one connection at a time", async () => {
  const { take } = rotationOf("a", "b");
  (await take(1))[0].failed();
  expect(idsOf(await take(3))).toBe("bbb");
  vi.advanceTimersByTime(1000);
  const tried = await take(3);
  expect(idsOf(tried)).toBe("abb");
  tried[0].connected(() => {});
  expect(idsOf(await take(2))).toBe("aa");
});

test("a connection waits for an instance, until its time is up or the service has gone", async () => {
  const { rotation, add, take } = rotationOf();
  const [late, served] = [rotation.take(5), take(2)];
  vi.advanceTimersByTime(5);
  add("a");
  expect([await late, idsOf(await served)]).toEqual([undefined, "aa"]);
  rotation.remove("a");
  const waiting = take(1);
  rotation.close();
  expect([idsOf(await waiting), idsOf(await take(1))]).toEqual(["-", "-"]);
});

test("a flooded service leaves connections for its user's other services, and a user for the others", () => {
  const quota = new Quota(6000);
  const flood = (name: string, user: string) =>
    Array.from({ length: 6000 }).flatMap(() => quota.take({ name, user }) ?? []);
  const first = flood("a", "ana");
  const others = ["b", "c", "d", "e"].map((name) => flood(name, "ana").length);
  expect([first.length, ...others]).toEqual([2000, 667, 222, 74, 25]);
  expect(flood("f", "bo")).toHaveLength(1004);
  for (const giveBack of first) giveBack();
  expect(flood("a", "ana")).toHaveLength(1007);
});

test("a service's connections copy 1 MiB in a turn of the event loop, in order", async () => {
  const [pacer, sent] = [new Pacer(), []];
  for (let chunk = 0; chunk < 40; chunk++) pacer.run(64 * 1024, () => sent.push(chunk));
  for (const count of [16, 32, 40]) {
    expect(sent).toEqual([...Array(count).keys()]);
    await nextTurn();
  }
});

test("exposePorts is one range, or one port", () => {
  const box = newSandbox();
  const read = (text) => readSettingsFile(box.write("creel.yaml", text)).exposePorts;
  expect(read("{}")).toEqual([8000, 8079]);
  for (const written of ["9000-9099", "9000 - 9099", '"9000–9099"'])
    expect(read(`exposePorts: ${written}`)).toEqual([9000, 9099]);
  expect(read("exposePorts: 80")).toEqual([80, 80]);
  for (const written of ["0-10", "9099-9000", "1-65536", "80,443", "[80, 443]", "80.5", "true", '""'])
    expect(() => read(`exposePorts: ${written}`), written).toThrow(/exposePorts.*such as 8000-8079/);
});
