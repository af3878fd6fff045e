import { afterAll, expect, test, vi } from "vitest";
import { parseMoment } from "../../src/cli/commands/moment.ts";

vi.stubEnv("TZ", "Europe/Berlin");
afterAll(() => vi.unstubAllEnvs());

// The clocks there went forward on the day before.
const now = new Date("2025-03-31T12:00+02:00");

test.each([
  [["90m", "1h30m", "1h 30m", "1.5H", "90 min", "1 hour 30 minutes ago", " 5400\u00a0secs "], "2025-03-31T10:30+02:00"],
  [["2w", "14d", "2 weeks ago", "1 week 7 days"], "2025-03-17T12:00+02:00"],
  [["today", "Mar 31", "00:00", "12:00 AM"], "2025-03-31T00:00+02:00"],
  [["yesterday"], "2025-03-30T00:00+01:00"],
  [["Yesterday 5:00 pm", "yesterday 17:00"], "2025-03-30T17:00+02:00"],
  [["2025-03-14", "2025/3/14", "14.03.2025", "3/14/2025", "14/3/2025"], "2025-03-14T00:00+01:00"],
  [["14 March 2025", "March 14th, 2025", "14-Mar-2025", "mar 14", "14 mar"], "2025-03-14T00:00+01:00"],
  [["2025-03", "2025/3", "March 2025", "mar", "This month"], "2025-03-01T00:00+01:00"],
  [["last month", "Feb-2025"], "2025-02-01T00:00+01:00"],
  [["this year"], "2025-01-01T00:00+01:00"],
  [["Last year"], "2024-01-01T00:00+01:00"],
  [["now"], "2025-03-31T12:00+02:00"],
  [["3/3/2025"], "2025-03-03T00:00+01:00"],
  [["1 August", "Aug 1 00:00"], "2024-08-01T00:00+02:00"],
  [["2025-03-14 9:30", "2025-03-14T08:30Z", "2025-03-14 08:30:00 UTC", "2025-03-14T03:00-0530"], "2025-03-14T08:30Z"],
  [["2025-03-14T08:30:59.007Z"], "2025-03-14T08:30:59.007Z"],
])("%j is %s", (spellings, expected) => {
  for (const typed of spellings) expect(parseMoment(typed, now), typed).toEqual(new Date(expected));
});

test.each([
  [["01/02/2025", "1.2.2025 10:00"], /ambiguous; write 2025-02-01 or 2025-01-02/],
  [["7", "2025", "20250314", "1M", "2 months ago", "1y"], /is ambiguous/],
  [["13:00", "2025-04-01"], /in the future/],
  [
    ["", "soon", "-2h", "2025-02-30", "2025-13-01", "13/13/2025", "1/2/25", "24:00", "13:00 pm", "ma 3"],
    /not a duration or a date/,
  ],
  [["2024-10-27 02:30"], /ambiguous, since the clocks went back .* \+02:00 or \+01:00/],
  [["yesterday 2:30"], /did not exist/],
  [["9999d"], /above the limit/],
])("%j is refused", (spellings, message) => {
  for (const typed of spellings) expect(() => parseMoment(typed, now), typed).toThrow(message);
});

test.each([
  ["April", "2025-03-01", "2025-04-01T00:00+02:00"],
  ["Apr 15", undefined, "2024-04-15T00:00+02:00"],
  ["April", undefined, "2025-04-01T00:00+02:00"],
  ["Mar 10", "2025-03-20", "2025-03-10T00:00+01:00"],
  ["tomorrow", "today", "2025-04-01T00:00+02:00"],
  ["Jan 1", "2023-12-01", "2024-01-01T00:00+01:00"],
  ["Mar 14 9:00", "2023-03-14", "2023-03-14T09:00+01:00"],
  ["March", "2025-03-01", "2025-03-01T00:00+01:00"],
])("%s as the end of a period from %s is %s", (typed, start, expected) => {
  const since = start && parseMoment(start, now);
  expect(parseMoment(typed, now, { mayBeAhead: true, since })).toEqual(new Date(expected));
});
