import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { ReportBatcher } from "../../src/agent/link/report-batcher.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function newBatcher() {
  const frames = [];
  const batcher = new ReportBatcher((reports) => frames.push(reports.map(({ report }) => report)));
  return { frames, batcher, send: (report, waitMs?) => batcher.send({ kind: "container", report }, waitMs) };
}

test("many reports at once keep their order, in frames that a slow link carries in time", () => {
  const { frames, send } = newBatcher();
  const reports = Array.from({ length: 500 }, (_, id) => ({ id }));
  for (const report of reports) send(report);
  vi.runAllTimers();
  expect(frames.flat()).toEqual(reports);
  expect(Math.max(...frames.map(({ length }) => length))).toBe(16);
});

test("a start that has waited never follows its container's end, or a greeting", () => {
  const { frames, batcher, send } = newBatcher();
  send({ id: "ends" }, 50);
  send({ id: "runs" }, 50);
  send({ id: "ends", end: true });
  vi.runAllTimers();
  send({ id: "greeted" }, 50);
  batcher.clear();
  vi.runAllTimers();
  expect(frames.flat()).toEqual([{ id: "ends", end: true }, { id: "runs" }]);
});
