import { expect, test } from "vitest";
import { ContainerMeter } from "../../src/agent/metering/container-meter.ts";

function newMeter() {
  let now = 5000;
  const meter = new ContainerMeter(() => now);
  const after = (ms) => {
    now += ms;
    return meter;
  };
  return { meter, after };
}

const stats = (cpuMs, mebibytes) => ({ cpuMs, heldBytes: mebibytes * 2 ** 20, residentBytes: 1 });

test("a job that ends before its first sample is not measured, except for the CPU time that a cgroup has counted", () => {
  const { meter, after } = newMeter();
  meter.commandStarted();
  expect(after(8).read()).toEqual({ ageMs: 8 });
  meter.sampleCpu(3);
  expect(meter.read()).toEqual({ ageMs: 8, cpus: { used: 3000, missedMs: 0, peak: 375 } });
});

test("use is summed over time, and the peak of CPU is that of its busiest ten seconds", () => {
  const { meter, after } = newMeter();
  after(2000).commandStarted();
  after(10_000).sample(stats(20_000, 100));
  after(10_000).sample(stats(21_000, 100));
  expect(meter.read()).toEqual({
    ageMs: 22_000,
    cpus: { used: 21_000_000, missedMs: 0, peak: 2000 },
    mem: { used: 1_500_000, missedMs: 0, peak: 100 },
  });
});

test("a long gap between two samples of the GPUs is missed, and only a long watch says how many are needed", () => {
  const loads = [
    { busy: 1, holdsData: false },
    { busy: 0, holdsData: true },
    { busy: 0, holdsData: false },
  ];
  const { meter, after } = newMeter();
  meter.commandStarted();
  after(20_000).sampleGpus(loads);
  after(100_000).sampleGpus(loads);
  expect(meter.read().gpus).toEqual({ used: 10_000, missedMs: 100_000 });
  for (const _ of [1, 2]) after(20_000).sampleGpus(loads);
  expect(meter.read().gpus).toEqual({ used: 50_000, missedMs: 100_000, peak: 2 });
});

test("after an adoption, the CPU time from before it is not counted again", () => {
  const { meter, after } = newMeter();
  meter.adopted();
  after(500).sample(stats(900_000, 10));
  expect(meter.read().cpus).toBeUndefined();
  after(1000).sample(stats(900_400, 10));
  expect(meter.read()).toMatchObject({ adoption: expect.any(String), cpus: { used: 400_000, missedMs: 500 } });
});
