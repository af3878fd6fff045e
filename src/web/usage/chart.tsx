import { useState } from "preact/hooks";
import type { UsageReport } from "../../client/usage-client.ts";
import { isPartlyMeasured } from "../../model/usage-report.ts";
import { dateAndTime, width } from "../format.ts";
import { Swatch } from "../parts/figures.tsx";
import { chartedGroups, groupColour, groupName, hours, type Measure, measures } from "./hours.ts";

type Step = NonNullable<UsageReport["steps"]>[number];

const mostLabels = 8;
/** Which characters of a date and time name a step: in full, and below the axis. */
const dateParts = {
  hour: [16, 11],
  day: [10, 5],
  month: [7, 0],
  year: [4, 0],
} as const;

/** The next round number, whose half is round too. */
function roundTop(most: number): number {
  const power = 10 ** Math.floor(Math.log10(most || 1));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= most) ?? 10);
}

/** A bar for each step, with a part for each of the largest groups. A job may have several tags, so those stand side by side. */
export function UsageChart({ report, measure }: { report: UsageReport; measure: Measure }) {
  const { steps = [], step: unit = "day", groups, by } = report;
  const [pointed, setPointed] = useState<number>();
  const names = groups.slice(0, chartedGroups).map(({ name }) => name);
  const isStacked = by !== "tag";
  const hasOthers = isStacked && groups.length > names.length;
  const partsOf = (step: Pick<Step, "groups" | "total">): number[] => {
    const parts = names.map((name) => step.groups.find((group) => group.name === name)?.[measure].allocated ?? 0);
    const rest = parts.reduce((left, part) => left - part, step.total[measure].allocated);
    return hasOthers ? [...parts, rest > 1e-9 ? rest : 0] : parts;
  };
  const heightOf = (step: Step): number =>
    isStacked ? Math.max(step.total[measure].allocated, step.total[measure].used ?? 0) : Math.max(...partsOf(step));
  const top = roundTop(Math.max(...steps.map(heightOf)));
  const [end, start] = dateParts[unit];
  const dateOf = ({ since }: Step): string => dateAndTime(since).slice(0, end);
  const chosen = pointed === undefined ? undefined : steps[pointed];
  const shown = chosen ?? report;
  const total = shown.total[measure];
  const labelEvery = Math.ceil(steps.length / mostLabels);

  return (
    <section class="panel usage" aria-label={`${measures[measure]} by ${unit}`}>
      <h2>
        {measures[measure]} allocated <span class="muted">{chosen ? dateOf(chosen) : `by ${unit}`}</span>
      </h2>
      <div class="plot" aria-hidden="true" onPointerLeave={() => setPointed(undefined)}>
        <ol class="scale">
          {[top, top / 2, 0].map((tick) => (
            <li key={tick}>{tick >= 1 ? hours(tick) : Number(tick.toPrecision(2))}</li>
          ))}
        </ol>
        {steps.map((step, position) => {
          const { used } = step.total[measure];
          return (
            <div key={step.since} class={isStacked ? "step" : "step apart"} onPointerEnter={() => setPointed(position)}>
              {partsOf(step).map((part, place) => (
                <i key={place} style={{ height: width(part, top), background: groupColour(place) }} />
              ))}
              {isStacked && Boolean(used) && <b style={{ bottom: width(used ?? 0, top) }} />}
              {position % labelEvery === 0 && <time>{dateOf(step).slice(start)}</time>}
            </div>
          );
        })}
      </div>
      <ul class="legend">
        {partsOf(shown).map((part, place) => (
          <li key={place}>
            <Swatch colour={groupColour(place)} />
            <span class="cut">{place < names.length ? groupName(names[place] ?? "") : "others"}</span>
            <b>{hours(part)}</b>
          </li>
        ))}
        {isStacked && (
          <li>
            <i class="used" /> really used
            <b>{total.used === null ? "not measured" : hours(total.used) + (isPartlyMeasured(total) ? "*" : "")}</b>
          </li>
        )}
      </ul>
    </section>
  );
}
