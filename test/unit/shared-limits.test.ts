import fc from "fast-check";
import { expect, test } from "vitest";
import { TransferSlots } from "../../src/agent/hadoop/shuffle/mapreduce/transfer-slots.ts";
import { Quota } from "../../src/agent/hadoop/shuffle/spark/limits.ts";
import { limits } from "../../src/model/limits.ts";
import { UserCounts } from "../../src/model/shared-limits.ts";

function takeAll(counts: UserCounts, user: string): number {
  while (counts.allows(limits.liveApps, user)) counts.add(user, 1);
  return counts.of(user);
}

test("one user reaches the limit, and each who comes later gets half of what is left", () => {
  const counts = new UserCounts();
  expect(["ana", "bo", "cy", "ana"].map((user) => takeAll(counts, user))).toEqual([100_000, 5000, 2500, 100_000]);
});

test("in whatever order ten users take and give back, a newcomer finds room", () => {
  const step = fc.tuple(fc.nat(9), fc.integer({ min: -50_000, max: 110_000 }));
  const leavesRoom = (steps: [number, number][]) => {
    const counts = new UserCounts();
    for (const [number, wanted] of steps) {
      const user = String(number);
      let change = Math.max(wanted, -counts.of(user));
      while (change > 0 && !counts.allows(limits.liveApps, user, change)) change = Math.floor(change * 0.9);
      counts.add(user, change);
    }
    return counts.allows(limits.liveApps, "newcomer");
  };
  fc.assert(fc.property(fc.array(step, { maxLength: 200, size: "max" }), leavesRoom), { seed: 1 });
});

test("one user's stalled transfers hold up only that user's, and the lightest user goes next", async () => {
  const slots = new TransferSlots(20);
  const begun: { user: string; end(): void }[] = [];
  const ask = async (user: string, count: number) => {
    for (let n = 0; n < count; n++) void slots.run(user, () => new Promise<void>((end) => begun.push({ user, end })));
    await new Promise(setImmediate);
  };
  await ask("ana", 30);
  await ask("bo", 3);
  expect(begun.map(({ user }) => user)).toEqual([...Array(20).fill("ana"), "bo"]);
  begun[0].end();
  await new Promise(setImmediate);
  expect(begun.slice(21).map(({ user }) => user)).toEqual(["bo"]);
});

test("a user's Spark applications together leave connections for another's", () => {
  const quota = new Quota("connections", { perApp: 60, total: 100 }, (appId) => appId.split(" ")[0]);
  quota.take("ana 1", 60);
  quota.take("ana 2", 40);
  expect(() => quota.take("ana 3", 1)).toThrow(/too many connections/);
  quota.take("bo 1", 5);
});
