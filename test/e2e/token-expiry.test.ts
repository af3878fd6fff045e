import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { hour, ShiftedClock } from "../support/clock.ts";
import { expectRefusal, newSandbox, printedPids } from "../support/processes.ts";
import { followLog, startTeam } from "../support/team.ts";
import { failure } from "../support/yarn-rpc.ts";

test("an expiry ends what a revocation ends, and says when it came", async () => {
  const box = newSandbox();
  const clock = new ShiftedClock(box);
  const team = await startTeam(box, {}, clock.options());
  const ana = await team.newUser("ana", { expires: "1h" });
  const made = await box.creel(["token", "create", "--agent", "--expires", "1h"], { env: { CREEL_TOKEN: box.token } });
  const agent = await team.startAgent("elm", made.stdout.trim());
  expect(Date.parse(ana.expiresAt) - Date.parse(ana.createdAt)).toBe(hour);
  const rpc = await ana.rpc();
  const gate = box.gate();
  const waiting = { command: `echo $$; ${gate.wait}; echo later`, placement: { require: { node: "ash" } } };
  const id = await box.submit(waiting, ana.token);
  await printedPids(box, id);
  const log = await followLog(box, id, ana.token);

  await clock.setDate(team.server, 2 * hour);
  gate.open();
  expect(await log.rest).toBe("cut");
  await expect(ana.api("GET", "/apps")).rejects.toThrow(new RegExp(`^401 .*the token expired at ${ana.expiresAt}`));
  await expect(rpc.newId()).rejects.toMatchObject(failure("InvalidToken", /expired at/));
  expectRefusal(await agent.ended, /token has expired/);
  expect(await box.finished(id)).toMatchObject({ state: "succeeded" });
});

test("tokens are listed with their expiry, and when the last admin's has passed the next start writes a new one", async () => {
  const box = newSandbox();
  const server = await box.startServer(["--auth", "token"]);
  const written = () => readFileSync(box.path("data/admin.token"), "utf8").trim();
  const creel = (...args: string[]) => box.creel(["token", ...args], { env: { CREEL_TOKEN: written() } });
  box.token = written();
  for (const [expires, reason] of [
    ["90", /ambiguous without a unit/],
    ["0s", /at least 1s/],
    ["soon", /not a duration/],
  ])
    expectRefusal(await creel("create", "--user", "ana", "--expires", expires), reason);
  const brief = await box.api("POST", "/tokens", { user: "brief", role: "admin", expires: "1s" });
  await box.api("DELETE", `/tokens/${box.token.split("_")[1]}`);
  await expect
    .poll(() => box.api("GET", "/tokens", undefined, brief.token).catch(String))
    .toMatch(/writes admin.token/);
  await server.kill();
  await box.startServer(["--auth", "token"]);
  expect((await creel("ls")).stdout).toMatch(/EXPIRES\n.* brief .*Z \(expired\)\n.* admin .* never\n$/);
});
