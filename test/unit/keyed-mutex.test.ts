import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { KeyedMutex } from "../../src/util/keyed-mutex.ts";

test("tasks that join a lock run together, and keep their place among those that take it", async () => {
  const mutex = new KeyedMutex();
  const running = new Map();
  const task = (name) => () =>
    new Promise((resolve, reject) => running.set(name, { resolve, reject })).finally(() => running.delete(name));
  const order = { a: "join", b: "join", c: "take", d: "join", e: "join" };
  const results = Promise.allSettled(Object.entries(order).map(([name, how]) => mutex[how]("key", task(name))));
  async function runningAfter(name, how = "resolve") {
    running.get(name)[how](name);
    await nextTurn();
    return [...running.keys()].join("");
  }

  expect([...running.keys()]).toEqual(["a", "b"]);
  expect(await runningAfter("b", "reject")).toBe("a");
  expect(await runningAfter("a")).toBe("c");
  expect(await runningAfter("c", "reject")).toBe("de");
  expect(await runningAfter("d")).toBe("e");
  expect(mutex.isLocked("key")).toBe(true);
  expect(await runningAfter("e")).toBe("");
  expect(mutex.isLocked("key")).toBe(false);
  expect((await results).map(({ value }) => value)).toEqual(["a", undefined, undefined, "d", "e"]);
});
