import { pino } from "pino";
import { describe, expect, onTestFinished, test } from "vitest";
import { parseJob, toSubmission } from "../../src/config/job/job.ts";
import { newRecord } from "../../src/core/apps/admission.ts";
import { Journal } from "../../src/core/journal.ts";
import { Timers } from "../../src/core/timers.ts";
import { defaultSettings } from "../../src/model/settings.ts";
import { suggestedSize } from "../../src/model/sizing.ts";
import { byResource } from "../../src/model/usage.ts";
import { CommitLoop } from "../../src/server/engine/commit-loop.ts";
import { UsageReports } from "../../src/server/usage/usage-reports.ts";
import { migrate, migrations } from "../../src/storage/state/migrations.ts";
import { Store } from "../../src/storage/state/store.ts";
import { addUsageRecord } from "../../src/storage/usage/migration.ts";
import { seededRandom } from "./random.js";

const [minuteMs, hourMs, dayMs] = [60_000, 3_600_000, 86_400_000];
const admin = { user: "admin", role: "admin" };
const march = Date.parse("2025-03-01T00:00Z");

function entry({ from, to, cpus = 1000, user = "ana", queue = "default", tags = [] }) {
  const allocated = cpus * (to - from);
  return {
    user,
    queue,
    tags,
    from,
    to,
    usage: byResource(() => ({ allocated, measured: allocated, used: to - from })),
  };
}

/** The usage record as reports read it, whichever engine holds it. */
export function usageStoreContract(engine: string, newDatabase) {
  async function recordOf(commits, db?) {
    const store = await Store.open(db ?? (await newDatabase()), 1000);
    for (const { usage = [], sizings = [] } of commits)
      await store.commit(Object.assign(new Journal(), { usage: { usage, sizings } }), []);
    const commitLoop = new CommitLoop(store, defaultSettings, pino({ level: "silent" }));
    onTestFinished(() => commitLoop.stop());
    await commitLoop.lead({ isOver: false });
    const reports = new UsageReports(commitLoop, store.db);
    const month = { since: march, until: march + 31 * dayMs, zone: "UTC" };
    return {
      report: (query) => reports.report(admin, { by: "user", ...month, ...query }),
      oversized: async (query?) => (await reports.oversized(admin, { ...month, ...query })).jobs,
    };
  }
  const cpuOf = (groups) => Object.fromEntries(groups.map(({ name, usage }) => [name, usage.cpus.allocated]));

  describe(`the usage record on ${engine}`, () => {
    test("any period, grouping and filter gives what the entries add up to, in each step too", async () => {
      const random = seededRandom(1);
      const entries = Array.from({ length: 60 }, () => {
        const from = march + random.below(20 * 24) * hourMs + random.below(hourMs);
        return entry({
          from,
          to: from + 1 + random.below(random.pick([50, 20 * minuteMs, 5 * hourMs, 12 * dayMs])),
          cpus: random.pick([1, 500, 64_000]),
          user: random.pick(["ana", "bo", "o'neil; --"]),
          queue: random.pick(["default", "team.a", "team.b", "team-b", "teams"]),
          tags: random.pick([[], ["x"], ["x", "nul\0"]]),
        });
      });
      const { report } = await recordOf([0, 20, 40].map((first) => ({ usage: entries.slice(first, first + 20) })));
      const queries = [
        ...["user", "queue", "tag"].map((by) => ({ by })),
        ...["user", "queue"].flatMap((by) => [
          { by, user: "bo" },
          { by, queue: "team" },
        ]),
        { by: "tag", tag: "x" },
      ];
      for (const query of [...queries, ...queries]) {
        const since = march + random.below(20 * 96) * 15 * minuteMs;
        const until = since + (1 + random.below(random.pick([3, 100, 1500]))) * 15 * minuteMs;
        const zone = random.pick(["UTC", "Europe/Berlin", "Asia/Kathmandu"]);
        const found = await report({ ...query, since, until, zone, withSteps: true });
        for (const { from, to, groups, total } of [found, ...found.course.steps]) {
          const [sums, all] = [{}, { cpus: 0 }];
          for (const each of entries) {
            const ms = Math.min(to, each.to) - Math.max(from, each.from);
            const amount = (each.usage.cpus.allocated / (each.to - each.from)) * ms;
            if (ms <= 0 || (query.user ?? each.user) !== each.user) continue;
            if ((query.queue && !each.queue.startsWith("team.")) || (query.tag && !each.tags.includes("x"))) continue;
            const tags = query.tag ? ["x"] : each.tags.length > 0 ? each.tags : [""];
            for (const name of query.by === "tag" ? tags : [each[query.by]]) sums[name] = (sums[name] ?? 0) + amount;
            all.cpus += amount;
          }
          expect([cpuOf(groups), total.cpus.allocated], JSON.stringify(query)).toEqual([sums, all.cpus]);
        }
      }
    });

    test("a month ends at the zone's midnight, and a day on which the clocks change has its real length", async () => {
      const [from, to] = ["2025-03-29T00:00+01:00", "2025-04-01T03:00+02:00"].map(Date.parse);
      const { report } = await recordOf([{ usage: [entry({ from, to, cpus: 1 })] }]);
      const until = Date.parse("2025-04-01T00:00+02:00");
      const found = await report({ since: undefined, until, zone: "Europe/Berlin", withSteps: true });
      expect([found.from, found.recordedSince]).toEqual([Date.parse("2025-03-01T00:00+01:00"), from]);
      const days = found.course.steps.map(({ total }) => total.cpus.allocated / hourMs);
      expect(days).toEqual([...Array(28).fill(0), 24, 23, 24]);
      expect((await report({ since: until, until: until + dayMs })).total.cpus.allocated).toBe(3 * hourMs);
    });

    test("a queue that is no longer configured is reported, also for a period in which it ran nothing", async () => {
      const { report } = await recordOf([{ usage: [entry({ from: march, to: march + hourMs, queue: "old.etl" })] }]);
      for (const queue of ["old", "root.old.etl"])
        expect((await report({ queue, since: march + dayMs })).groups).toEqual([]);
      await expect(report({ queue: "ol" })).rejects.toThrow(/no queue "ol"/);
    });

    test("among very many tags the largest are listed with their whole sums, and any other can be asked for", async () => {
      const at = (n) => ({ from: march + n * 1000, to: march + n * 1000 + 1000 });
      const usage = Array.from({ length: 600 }, (_, n) =>
        entry({ ...at(n), cpus: 10 + n, tags: [`livy-${n}`, "team"] }),
      );
      const { report } = await recordOf([{ usage }]);
      const { groups, isComplete, total } = await report({ by: "tag" });
      expect([isComplete, groups.length, groups[1].name]).toEqual([false, 200, "livy-599"]);
      expect(cpuOf(groups).team).toBe(total.cpus.allocated);
      expect(cpuOf((await report({ by: "tag", tag: "livy-0" })).groups)).toEqual({ "livy-0": 10_000 });
    });

    test("a job is oversized only if none of its runs, in the period or in the year around it, came near its size", async () => {
      const run = (name, day, mem, user = "ana") => ({
        user,
        name,
        asked: { cpus: 8000, mem: 16_384, gpus: 0 },
        peaks: { cpus: null, mem, gpus: null },
        ranMs: hourMs,
        appId: `app-${day}`,
        date: march + day * dayMs,
      });
      const runs = [run("large", 1, 3000), run("large", 1, 900), run("large", 2, 800), run("other", 3, 100, "bo")];
      runs.push(run("spiky", 1, 100), run("spiky", 9, 15_000), run("spiky", 9, 100));
      runs.push(
        run("quarterly", -80, 15_000),
        run("quarterly", 1, 100),
        run("large", -3, 100),
        run("large", -400, 15_000),
      );
      // These waste more in all but their last run of the day, and must not crowd the others out.
      const uneven = (mem) => ({
        sizings: Array.from({ length: 250 }, (_, n) => ({ ...run(`uneven-${n}`, 3, mem), ranMs: 9 * hourMs })),
      });
      const { oversized } = await recordOf([
        ...runs.map((each) => ({ sizings: [each], usage: [entry({ from: each.date, to: each.date + hourMs })] })),
        uneven(100),
        uneven(16_000),
      ]);
      const [large, ...others] = await oversized();
      expect(large).toMatchObject({ name: "large", ranMs: 3 * hourMs, appId: "app-2", peaks: { mem: 3000 } });
      expect(suggestedSize(large)).toEqual({ cpus: 8000, mem: 3840, gpus: 0 });
      expect(others).toMatchObject([{ name: "other" }]);
      const early = await oversized({ until: march + 5 * dayMs, user: "ana" });
      expect(early.map(({ name }) => name)).toEqual(["large"]);
    });

    test("the migration carries over what the stored containers had, and marks how far the live ones are counted", async () => {
      const db = await newDatabase();
      await migrate(db, migrations.slice(0, migrations.indexOf(addUsageRecord)));
      const id = "application_1_0001";
      const submission = toSubmission(parseJob({ command: "work", tags: ["old"] }), id, "ana");
      const record = JSON.stringify({ ...newRecord(submission, 1, new Timers(march)), state: "succeeded" });
      const labels = { owner: "ana", queue: "default", name: "work", type: "creel", state: "succeeded" };
      const dates = { submitted_at: march, finished_at: march };
      await db
        .insertInto("apps")
        .values({ serial: 1, id, ...labels, ...dates, record })
        .execute();
      const resources = { milliCpu: 2000, memoryMiB: 512, counts: { gpus: 1 } };
      for (const [number, placedAt, finishedAt] of [
        [1, march - hourMs, march + 2 * hourMs],
        [2, march + hourMs, null],
      ]) {
        const row = { id: `c-${number}`, app_id: id, number, node_id: "ash", finished_at: finishedAt };
        await db
          .insertInto("containers")
          .values({ ...row, record: JSON.stringify({ resources, placedAt, finishedAt }) })
          .execute();
      }
      await migrate(db);
      const live = await db.deleteFrom("containers").where("number", "=", 2).returning("record").executeTakeFirst();
      expect(JSON.parse(live.record).accounted).toEqual({ until: march + 2 * hourMs });
      const { report } = await recordOf([], db);
      expect((await report({ by: "tag" })).groups).toMatchObject([
        { name: "old", usage: { cpus: { allocated: 6000 * hourMs, measured: 0 }, gpus: { allocated: 3 * hourMs } } },
      ]);
    });
  });
}
