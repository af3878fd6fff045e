import "uplot/dist/uPlot.min.css";
import { useEffect, useRef, useState } from "preact/hooks";
import UPlot from "uplot";
import { clock } from "../format.ts";
import { useStore } from "../store.ts";
import { theme } from "../theme.ts";

const height = 150;
/** In seconds. The library's own go from one minute to five, which can leave a narrow chart with no label. */
const timeSteps = [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200];
const multiples = (base: number, steps: number[]): number[] =>
  Array.from({ length: 12 }, (_, power) => steps.map((step) => step * base ** power)).flat();

interface ChartProps {
  title: string;
  /** In seconds. The last is now. */
  times: number[];
  values: number[];
  /** Drawn as a dashed line. */
  limits?: number[];
  /** The axis goes at least this high. */
  leastTop?: number;
  /** A CSS variable. */
  colour: string;
  /** Its ticks fall on powers of two. */
  isBinary?: boolean;
  format: (value: number) => string;
  /** What stands over the chart, for now or for the moment under the pointer. */
  describe: (position: number) => [figure: string, rest: string];
}

export function Chart(props: ChartProps) {
  const { title, times, values, limits, colour, isBinary, leastTop = isBinary ? 1024 : 4, format, describe } = props;
  const [box, plot, colours] = [useRef<HTMLDivElement>(null), useRef<UPlot>(), useStore(theme)];
  const [pointed, setPointed] = useState<number>();
  const data: UPlot.AlignedData = [times, values, limits ?? values.map(() => null)];

  useEffect(() => {
    const element = box.current as HTMLDivElement;
    const style = getComputedStyle(element);
    const [line, muted, rule] = [colour, "--muted", "--rule"].map((name) => style.getPropertyValue(name));
    const axis = { stroke: muted, font: `11px ${style.fontFamily}`, ticks: { show: false }, gap: 4 };
    const options: UPlot.Options = {
      width: element.clientWidth,
      height,
      // A time label is centred on its tick, which may be at the very edge.
      padding: [8, 28, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false }, sync: { key: "usage" } },
      scales: {
        x: { range: (_, from, to) => [Math.min(from, to - 60), to] },
        y: { range: (_, __, most) => [0, Math.max(most * 1.04, leastTop)] },
      },
      axes: [
        {
          ...axis,
          size: 26,
          gap: 8,
          space: 70,
          incrs: timeSteps,
          grid: { show: false },
          values: (_, ticks, __, ___, step) => ticks.map((tick) => clock(tick * 1000).slice(0, step < 60 ? 8 : 5)),
        },
        {
          ...axis,
          size: (_, labels) => 16 + 7 * Math.max(3, ...(labels ?? []).map(({ length }) => length)),
          space: 26,
          grid: { stroke: rule, width: 1 },
          incrs: isBinary
            ? multiples(8, [1, 2, 4])
            : [...(leastTop < 4 ? [0.01, 0.05, 0.1, 0.25, 0.5] : []), ...multiples(10, [1, 2, 5])],
          values: (_, ticks) => ticks.map(format),
        },
      ],
      series: [
        {},
        { stroke: line, fill: `${line}24`, width: 1.5, points: { show: false } },
        { stroke: muted, dash: [4, 4], width: 1, points: { show: false } },
      ],
      hooks: { setCursor: [({ cursor }) => setPointed(cursor.idx ?? undefined)] },
    };
    const chart = new UPlot(options, data, element);
    plot.current = chart;
    const resizing = new ResizeObserver(() => {
      if (element.clientWidth !== chart.width) chart.setSize({ width: element.clientWidth, height });
    });
    resizing.observe(element);
    return () => {
      resizing.disconnect();
      chart.destroy();
    };
  }, [colours]);
  useEffect(() => plot.current?.setData(data), [times]);

  const position = Math.min(pointed ?? times.length, times.length - 1);
  const [figure, rest] = describe(position);
  return (
    <section class="panel chart" aria-label={title}>
      <h2>
        {title} {pointed !== undefined && <span class="muted">at {clock((times[position] ?? 0) * 1000)}</span>}
      </h2>
      <p>
        <b>{figure}</b> <span class="muted">{rest}</span>
      </p>
      <div ref={box} style={{ height }} aria-hidden="true" />
    </section>
  );
}
