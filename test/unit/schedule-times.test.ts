import fc from "fast-check";
import { expect, test } from "vitest";
import { lastDue, nextDue, problemWithCron, problemWithZone } from "../../src/model/schedule.ts";

function timesAfter(cron: string, zone: string, date: string, count: number) {
  const times = [Date.parse(date)];
  while (times.length <= count) times.push(nextDue({ cron, zone }, times.at(-1)));
  return times.slice(1).map((time) => new Date(time).toISOString().slice(5, 16));
}

test.for([
  [
    "a time that the clocks skip runs an hour late",
    "30 2 * * *",
    "2027-03-27T00:00Z",
    ["03-27T01:30", "03-28T01:30", "03-29T00:30"],
  ],
  [
    "a time that comes twice runs once",
    "30 2 * * *",
    "2027-10-30T00:00Z",
    ["10-30T00:30", "10-31T00:30", "11-01T01:30"],
  ],
  ["and not from within the second hour either", "30 2 * * *", "2027-10-31T01:10Z", ["11-01T01:30"]],
  [
    "an hourly one runs in both hours",
    "30 * * * *",
    "2027-10-30T23:00Z",
    ["10-30T23:30", "10-31T00:30", "10-31T01:30", "10-31T02:30"],
  ],
  [
    "and once in the hour of the jump",
    "30 * * * *",
    "2027-03-28T00:00Z",
    ["03-28T00:30", "03-28T01:30", "03-28T02:30"],
  ],
  ["a leap day is found", "0 12 29 2 *", "2027-01-01T00:00Z", ["02-29T11:00", "02-29T11:00"]],
])("in Berlin %s", ([, cron, from, times]) => {
  expect(timesAfter(cron, "Europe/Berlin", from, times.length)).toEqual(times);
});

test("in any zone, a daily time falls due once a day and a quarter-hourly one every 15 minutes, across both changes", () => {
  const zones = [
    "America/New_York",
    "America/Santiago",
    "Australia/Lord_Howe",
    "Africa/Cairo",
    "Asia/Kathmandu",
    "Europe/Dublin",
  ];
  const changes = ["03-12", "03-26", "04-02", "04-28", "09-03", "10-01", "10-27", "10-29", "11-05"].map((day) =>
    Date.parse(`2027-${day}T00:00Z`),
  );
  const property = fc.property(
    fc.constantFrom(...zones),
    fc.constantFrom(...changes),
    fc.constantFrom(0, 1, 2, 3, 23),
    (zone, from, hour) => {
      const daily = { cron: `15 ${hour} * * *`, zone };
      let due = nextDue(daily, from);
      for (let day = 0; day < 4; day++) {
        const next = nextDue(daily, due);
        expect(Math.abs(next - due - 86_400_000)).toBeLessThanOrEqual(3_600_000);
        expect(lastDue(daily, nextDue(daily, from), next - 1)).toBe(due);
        due = next;
      }
      for (let time = from + hour * 3_600_000; time < from + 4 * 86_400_000; time += 2_700_000)
        expect(nextDue({ cron: "*/15 * * * *", zone }, time) - time).toBe(900_000);
    },
  );
  fc.assert(property, { seed: 2027, numRuns: 60 });
});

test("a wrong expression or zone is named, and so is a date that never comes", () => {
  expect(["30 2 * * MON-fri", "@daily", "*/5 * * * * *"].map(problemWithCron)).toEqual(Array(3).fill(undefined));
  for (const cron of ["61 * * * *", "* * *", "2030-01-01T00:00:00", "@reboot", "every day"])
    expect(problemWithCron(cron)).toMatch(/not a cron expression/);
  expect(problemWithCron("0 0 30 2 *")).toMatch(/never fires/);
  expect(["UTC", "europe/berlin", "BST", "Mars/Olympus"].map((zone) => problemWithZone(zone) !== undefined)).toEqual([
    false,
    false,
    true,
    true,
  ]);
});

test("Quartz's and AWS's expressions mean what they do there, or are refused", () => {
  const after = Date.parse("2027-01-01T03:21:00Z");
  const next = (cron) => problemWithCron(cron) ?? new Date(nextDue({ cron, zone: "UTC" }, after)).toISOString();
  expect(["0 5/15 * * * ?", "0 0 9 ? * MON#2", "0 0 9 * * 2"].map(next)).toEqual([
    "2027-01-01T03:35:00.000Z",
    "2027-01-11T09:00:00.000Z",
    "2027-01-05T09:00:00.000Z",
  ]);
  expect(next("0 0 9 ? * 2-6")).toMatch(/write its name/);
  for (const cron of ["0 9 * * ? *", "0 9 ? * 2 *"]) expect(next(cron)).toMatch(/end with a year/);
});
