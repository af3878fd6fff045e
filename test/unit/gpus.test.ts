import { dirname } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { Gpus } from "../../src/agent/node/gpus/gpus.ts";
import { nvidiaSmi } from "../support/gpus.js";
import { newSandbox } from "../support/processes.ts";

afterEach(() => void vi.unstubAllEnvs());

/** Three cards whose device files are in the opposite order. With `slices`, the last card is sliced. */
function machine({ visible = undefined, slices = 0, hasNvidiaSmi = true } = {}) {
  const box = newSandbox();
  const files = ["nvidiactl", "nvidia-uvm", "nvidia0", "nvidia1", "nvidia2", "dri/renderD128", "dri/renderD129"];
  for (const name of files) box.write(`dev/${name}`, "");
  box.write("sys/bus/pci/drivers/nvidia/0000:a0:00.0/drm/renderD129/dev", "");
  const capabilities = ["config", "gpu0/gi1/access", "gpu0/gi1/ci0/access", "gpu0/gi2/access", "gpu0/gi2/ci0/access"];
  box.write("proc/driver/nvidia-caps/mig-minors", capabilities.map((name, index) => `${name} ${index}\n`).join(""));
  if (slices) for (const index of capabilities.keys()) box.write(`dev/nvidia-caps/nvidia-cap${index}`, "");
  vi.stubEnv("PATH", hasNvidiaSmi ? nvidiaSmi(box, "ash", { cards: 3, slices }) : dirname(box.write("none/x", "")));
  vi.stubEnv("CUDA_VISIBLE_DEVICES", visible);
  return async (isSandboxed: boolean, stated?: number) => {
    const gpus = await Gpus.find(stated, isSandboxed, box.dir);
    const grant = async (...positions: number[]) =>
      JSON.parse(JSON.stringify(await gpus.grant(positions)).replaceAll(box.path("dev/"), ""));
    return { count: gpus.count, grant };
  };
}

test.for([
  [undefined, ["0", "1", "2"]],
  ["2,1", ["2", "1"]],
  ["GPU-1", ["GPU-1"]],
  ["1,-1,2", ["1"]],
  ["", []],
  ["NoDevFiles", []],
] as const)("with CUDA_VISIBLE_DEVICES of %j, jobs get %j", async ([visible, names]) => {
  const { count, grant } = await machine({ visible })(false);
  expect(count).toBe(names.length);
  expect(await grant(...names.keys())).toMatchObject({ names, closedDevices: [] });
});

test.for([
  ["3", undefined, /has "3", which is not one GPU/],
  ["GPU-", undefined, /has "GPU-", which is not one GPU/],
  ["1", 2, /gpus:2, but CUDA_VISIBLE_DEVICES names 1 GPU/],
] as const)("CUDA_VISIBLE_DEVICES of %j with a count of %s is refused", async ([visible, stated, message]) => {
  await expect(machine({ visible })(false, stated)).rejects.toThrow(message);
});

test("a sandbox gets UUIDs, and every other card is closed, even one that the agent was not given", async () => {
  const { grant } = await machine({ visible: "0,1" })(true);
  expect(await grant(0)).toEqual({
    names: ["GPU-0"],
    cdiNames: [["GPU-0", "0"]],
    closedDevices: ["nvidia0", "nvidia1"],
  });
  expect(await grant(1)).toEqual({
    names: ["GPU-1"],
    cdiNames: [["GPU-1", "1"]],
    closedDevices: ["nvidia0", "nvidia2", "dri/renderD129"],
  });
  expect(await grant()).toEqual({ names: [], closedDevices: ["nvidia0", "nvidia1", "nvidia2", "dri/renderD129"] });
});

test("each MIG slice is a GPU, and a sandbox closes the card's other slices", async () => {
  const find = machine({ slices: 2 });
  const { count, grant } = await find(false);
  expect([count, (await grant(0, 3)).names]).toEqual([4, ["GPU-0", "MIG-1"]]);
  expect((await (await find(true)).grant(3)).closedDevices).toEqual([
    ...["nvidia1", "nvidia2"],
    ...[0, 1, 2].map((minor) => `nvidia-caps/nvidia-cap${minor}`),
    "dri/renderD129",
  ]);
});

test("without nvidia-smi, the device files are counted, and a sandbox numbers its own from 0", async () => {
  const { count, grant } = await machine({ hasNvidiaSmi: false })(true);
  expect(count).toBe(3);
  expect(await grant(2)).toEqual({
    names: ["0"],
    cdiNames: [["2"]],
    closedDevices: ["nvidia0", "nvidia1", "dri/renderD129"],
  });
});

test("without nvidia-smi, the agent's own numbers are passed on, and are not taken for device files", async () => {
  const find = machine({ hasNvidiaSmi: false, visible: "2,1" });
  expect(await (await find(false)).grant(0)).toMatchObject({ names: ["2"] });
  expect(await (await find(true)).grant(0)).toEqual({ problem: expect.stringContaining("needs nvidia-smi") });
});
