import { expect, test } from "vitest";
import { newSandbox } from "../support/processes.ts";

test("a creel.yaml that has been empty from the start is no error", async () => {
  const box = newSandbox();
  const server = await box.startServer(["--config", box.write("creel.yaml", "")]);
  expect(await box.creel(["config", "reload"])).toMatchObject({ code: 0 });
  expect(server.stderr).not.toContain("error");
});

test("an empty creel.yaml is refused at a reload, and the queues keep their lists", async () => {
  const box = newSandbox();
  await box.startServer(["--config", box.write("creel.yaml", "queues: { default: { submit: [ana] } }")]);
  for (const text of ["", "\n\n", "# being edited\n", "\ufeff", "---\n"]) {
    box.write("creel.yaml", text);
    expect(await box.creel(["config", "reload"])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/is empty.*\{\}/),
    });
  }
  await expect(box.submit({ command: "true" })).rejects.toThrow(/^403/);
  box.write("creel.yaml", "{}");
  await box.api("POST", "/config/reload");
  expect(await box.app(await box.submit({ command: "true" }))).toMatchObject({ state: "waiting" });
});
