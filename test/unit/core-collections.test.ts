import fc from "fast-check";
import { expect, test } from "vitest";
import { FirstFitTree } from "../../src/core/scheduling/pending/first-fit-tree.ts";
import { compareRanks } from "../../src/core/scheduling/pending/rank.ts";
import { SizeIndex } from "../../src/core/scheduling/placement/size-index.ts";
import { Heap } from "../../src/util/collections/heap.ts";

const seeded = { seed: 1, numRuns: 200 };

test("a heap yields what is left in order, after any removals and changes of rank", () => {
  const item = fc.record({ rank: fc.nat(20), fate: fc.constantFrom("stay", "remove", "rerank"), newRank: fc.nat(20) });
  fc.assert(
    fc.property(fc.array(item, { maxLength: 60 }), (items) => {
      const heap = new Heap((a, b) => a.rank - b.rank);
      for (const each of items) heap.put(each);
      for (const each of items) {
        if (each.fate === "remove") heap.remove(each);
        if (each.fate === "rerank") heap.put(Object.assign(each, { rank: each.newRank }));
      }
      const left = items.filter(({ fate }) => fate !== "remove").map(({ rank }) => rank);
      expect(Array.from({ length: heap.size }, () => heap.pop().rank)).toEqual(left.sort((a, b) => a - b));
    }),
    seeded,
  );
});

test("a size index finds what a scan of its items would", () => {
  const size = { milliCpu: fc.nat(5), memoryMiB: fc.nat(5) };
  fc.assert(
    fc.property(
      fc.array(fc.record({ ...size, removed: fc.boolean() }), { maxLength: 60 }),
      fc.record(size),
      (items, probe) => {
        const index = new SizeIndex();
        for (const entry of items.map((item) => index.add(item, item))) if (entry.item.removed) index.remove(entry);
        const covers = (a, b) => a.milliCpu >= b.milliCpu && a.memoryMiB >= b.memoryMiB;
        const left = items
          .filter((item) => !item.removed)
          .sort((a, b) => a.milliCpu - b.milliCpu || a.memoryMiB - b.memoryMiB);
        expect(index.findAtLeast(probe, () => true)).toEqual(left.find((item) => covers(item, probe)));
      },
    ),
    seeded,
  );
});

test("a first-fit tree finds what a scan in order of rank would", () => {
  const need = fc.record({
    milliCpu: fc.nat(5),
    memoryMiB: fc.nat(5),
    gpus: fc.nat(2),
    totalMilliCpu: fc.nat(5),
    totalMemoryMiB: fc.nat(5),
  });
  const item = fc.record({ priority: fc.nat(2), need, removed: fc.boolean() });
  fc.assert(
    fc.property(fc.array(item, { maxLength: 60, size: "max" }), need, (items, room) => {
      const tree = new FirstFitTree(compareRanks);
      for (const branch of items.map((each, serial) =>
        tree.add(each, { ...each, serial, ownPriority: 0, ownSerial: 0 }, each.need),
      ))
        if (branch.item.removed) tree.remove(branch);
      const canMeet = (wanted) => Object.keys(room).every((figure) => wanted[figure] <= room[figure]);
      const found = [];
      for (let next = tree.first(canMeet); next; next = tree.first(canMeet, next.rank)) found.push(next.item);
      expect(found).toEqual(
        items.filter((each) => !each.removed && canMeet(each.need)).sort((a, b) => b.priority - a.priority),
      );
    }),
    seeded,
  );
});
