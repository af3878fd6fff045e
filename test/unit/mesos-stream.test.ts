import { Writable } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { EventStream } from "../../src/protocols/mesos/event-stream.ts";
import { Event_Type } from "../../src/protocols/mesos/scheduler_pb.ts";

test("a burst is encoded only as it is read, and a reader is dropped only after 75 s of reading nothing", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  let readOne: () => void;
  const write = (_chunk, _encoding, done) => {
    readOne = done;
  };
  const response = Object.assign(new Writable({ highWaterMark: 1, write }), { writeHead() {} });
  const onDropped = vi.fn();
  const stream = new EventStream("application/json", onDropped);
  let made = 0;
  function* endless() {
    for (;;) yield { type: Event_Type.RESCIND, rescind: { offerId: { value: `${++made}` } } };
  }
  stream.send(endless(), 1000);
  stream.open(response, "id");
  for (let read = 0; read < 3; read++) {
    await vi.advanceTimersByTimeAsync(74_000);
    readOne();
  }
  await vi.advanceTimersByTimeAsync(74_000);
  expect([made, response.destroyed]).toEqual([4, false]);
  await vi.advanceTimersByTimeAsync(2000);
  expect([made, response.destroyed]).toEqual([4, true]);
  expect(onDropped).toHaveBeenCalledExactlyOnceWith("it has read nothing for 75 s");
});
