import { mkdirSync, statSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { ScratchDisks } from "../../src/agent/containers/scratch-disks.ts";
import { newSandbox } from "../support/processes.ts";

test("a link in the place of the agent's folder on a disk is refused, and its target is not opened to others", () => {
  const box = newSandbox();
  for (const name of ["disk", "private"]) mkdirSync(box.path(name), 0o700);
  symlinkSync(box.path("private"), box.path("disk/creel-id"));
  expect(() => new ScratchDisks(box.path("agent"), "id", [box.path("disk")], console)).toThrow(/creel-id is a link/);
  expect(statSync(box.path("private")).mode & 0o777).toBe(0o700);
});
