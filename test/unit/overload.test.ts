import { setImmediate as nextTurn } from "node:timers/promises";
import { afterEach, expect, test, vi } from "vitest";
import { Transport } from "../../src/client/transport.ts";
import { Overloaded } from "../../src/model/errors.ts";
import { limits } from "../../src/model/limits.ts";
import { withReserve } from "../../src/model/shared-limits.ts";
import { AdmissionControl } from "../../src/server/net/admission-control.ts";
import { scriptedServer } from "../support/scripted-server.ts";

afterEach(() => vi.restoreAllMocks());

const newAdmissionControl = (warn = vi.fn()) => new AdmissionControl({ warn });
const times = (count: number, make) => Array.from({ length: count }, (_, n) => make(n));
const refusalsIn = (outcomes) => outcomes.filter(({ reason }) => reason instanceof Overloaded).length;

test("one user's flows together leave places in the line for another user", async () => {
  const admissionControl = newAdmissionControl();
  const flood = times(12_000, (_, n) => admissionControl.enter(`route ${n % 40}`, false, "ana"));
  const [bo] = await Promise.allSettled([admissionControl.enter("route 0 bo", false, "bo"), ...flood]);
  expect([bo.status, admissionControl.refused > 1900]).toEqual(["fulfilled", true]);
});

test("a flood begins a few at a time and in order, overflows only its own flow, and lets others go ahead", async () => {
  const warn = vi.fn();
  const admissionControl = newAdmissionControl(warn);
  const begun = [];
  const flood = Promise.allSettled(
    times(10 * limits.waitingRequestsOfFlow, (n) => admissionControl.pass("ana", async () => begun.push(n))),
  );
  const place = await admissionControl.pass("bo", async () => begun.length);
  expect(place).toBeLessThan(50);
  expect(begun.length).toBeLessThan(100);
  const refused = refusalsIn(await flood);
  expect(begun).toEqual(times(10 * limits.waitingRequestsOfFlow - refused, (n) => n));
  expect(begun.length).toBeGreaterThan(limits.waitingRequestsOfFlow);
  expect(begun.length).toBeLessThan(limits.waitingRequestsOfFlow + 50);
  expect([admissionControl.refused, warn.mock.calls.length]).toEqual([refused, 1]);
  await nextTurn();
  await nextTurn();
  expect(admissionControl.enter("ana")).toBeUndefined();
});

test("reads, which can be dear, begin only two in a turn at first", async () => {
  const admissionControl = newAdmissionControl();
  const entered = times(10, () => admissionControl.enter("ana", true));
  expect(entered.filter((turn) => turn === undefined)).toHaveLength(2);
  await Promise.all(entered);
});

test("a stream of new connections holds work up, but not for ever", async () => {
  const admissionControl = newAdmissionControl();
  const clock = vi.spyOn(performance, "now").mockReturnValue(1000);
  const work = vi.fn(async () => {});
  for (let turn = 0; turn < 5; turn++) {
    admissionControl.noteConnection();
    if (turn === 1) void admissionControl.pass("ana", work);
    await nextTurn();
  }
  expect(work).not.toHaveBeenCalled();
  clock.mockReturnValue(2000);
  admissionControl.noteConnection();
  await nextTurn();
  expect(work).toHaveBeenCalled();
});

test("many flows are bounded together, and whoever has waited too long is refused", async () => {
  const admissionControl = newAdmissionControl();
  const work = vi.fn(async () => {});
  const flood = Promise.allSettled(times(2 * limits.waitingRequests, (n) => admissionControl.pass(`user-${n}`, work)));
  expect(admissionControl.refused).toBeGreaterThan(
    2 * limits.waitingRequests - withReserve(limits.waitingRequests).capacity - 50,
  );
  vi.spyOn(performance, "now").mockReturnValue(performance.now() + limits.requestWaitMs + 1);
  expect(refusalsIn(await flood)).toBe(2 * limits.waitingRequests - work.mock.calls.length);
  expect(work.mock.calls.length).toBeLessThan(50);
});

test("requests that stay open count until they leave", async () => {
  const admissionControl = newAdmissionControl();
  for (let open = 0; open < limits.openRequests; open += 500)
    await Promise.all(times(500, () => admissionControl.enter("ana")));
  await expect(admissionControl.pass("ana", async () => "in")).rejects.toBeInstanceOf(Overloaded);
  admissionControl.leave("ana");
  expect(await admissionControl.pass("ana", async () => "in")).toBe("in");
});

const transportTo = (url, options = {}) => new Transport({ url, ...options }, { explain: () => undefined });

test("a client sends even a POST again after a 429, to the same server", async () => {
  vi.spyOn(Math, "random").mockReturnValue(0);
  const busy = await scriptedServer((_, __, count) => (count < 3 ? { status: 429 } : { body: "ok" }));
  const other = await scriptedServer(() => ({}));
  expect((await transportTo([busy.url, other.url]).send({ method: "POST", path: "a", json: [1] })).text).toBe("ok");
  expect(busy.requests.map(({ body }) => body)).toEqual(["[1]", "[1]", "[1]"]);
  expect(other.requests).toEqual([]);
});

test("a client gives up rather than come back sooner than it was asked to", async () => {
  const busy = await scriptedServer(() => ({ status: 429, headers: { "retry-after": "31" } }));
  const sent = transportTo(busy.url).send({ method: "GET", path: "a" });
  await expect(sent).rejects.toMatchObject({ code: "unavailable", status: 429 });
  expect(busy.requests).toHaveLength(1);
});
