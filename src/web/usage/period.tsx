import { changed, go, parameter } from "../address.ts";
import { serverNow } from "../clock.ts";
import { dateAndTime } from "../format.ts";

/** The address has the first and the last day, both included, as people choose them in a calendar. */

export const dayOf = (date: Date): string => dateAndTime(date.toISOString()).slice(0, 10);

/** Local midnight, so many days after the one in the address. A half-typed year such as 0002 is no date yet. */
function midnightIn(text: string, daysLater = 0): Date | undefined {
  const [, year, month, day] = /^(2\d{3})-(\d\d)-(\d\d)$/.exec(text)?.map(Number) ?? [];
  return year && month && day ? new Date(year, month - 1, day + daysLater) : undefined;
}

function presets(): Record<string, { from: string; to: string }> {
  const now = new Date(serverNow());
  const [year, month, day] = [now.getFullYear(), now.getMonth(), now.getDate()];
  return {
    Today: { from: dayOf(now), to: "" },
    "7 days": { from: dayOf(new Date(year, month, day - 6)), to: "" },
    "This month": { from: "", to: "" },
    "Last month": { from: dayOf(new Date(year, month - 1)), to: dayOf(new Date(year, month, 0)) },
    "12 months": { from: dayOf(new Date(year, month - 11)), to: "" },
  };
}

export function periodQuery() {
  return {
    since: midnightIn(parameter("from"))?.toISOString(),
    until: midnightIn(parameter("to"), 1)?.toISOString(),
    zone: Intl.DateTimeFormat().resolvedOptions().timeZone,
  };
}

/** `shown` is the period of the report, which fills in what the address leaves open. */
export function PeriodChoice({ shown }: { shown?: { since: string; until: string } }) {
  const days = {
    from: parameter("from") || (shown ? dayOf(new Date(shown.since)) : ""),
    to: parameter("to") || (shown ? dayOf(new Date(Date.parse(shown.until) - 1)) : ""),
  };
  return (
    <>
      <nav class="choices" aria-label="Period">
        {Object.entries(presets()).map(([text, { from, to }]) => (
          <a
            key={text}
            href={changed({ from, to })}
            aria-current={(parameter("from") === from && parameter("to") === to) || undefined}
          >
            {text}
          </a>
        ))}
      </nav>
      {(["from", "to"] as const).map((end) => (
        <input
          key={end}
          type="date"
          aria-label={end === "from" ? "First day" : "Last day"}
          // Not `value`, which each refresh would put back while the user types.
          defaultValue={days[end]}
          onChange={({ currentTarget: { value } }) =>
            midnightIn(value) && go(changed({ [end]: value }), { replace: true })
          }
          ref={(input) => {
            if (input && input !== document.activeElement) input.value = days[end];
          }}
        />
      ))}
    </>
  );
}
