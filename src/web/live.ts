import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { CreelError, isOutage } from "../client/errors.ts";
import { messageOf } from "../util/errors.ts";
import { call, type Query, UnknownResult, withQuery } from "./api.ts";
import { awaySince } from "./clock.ts";
import { Store } from "./store.ts";
import type { Queue } from "./types.ts";

export interface Live<T> {
  /** The last good answer. It stays while the server is away. */
  data?: T;
  /** Why the server refused the latest request. */
  problem?: string;
  /** The refusal says that there is no such thing. */
  isGone?: boolean;
}

const wakeUps = new Store(0);

/** Makes all that is on the page ask again now. */
export function refresh(): void {
  wakeUps.set(wakeUps.value + 1);
}
document.addEventListener("visibilitychange", () => document.hidden || refresh());

/**
 * Loads again and again, for as long as `key` stays the same and the tab is in view. A slow `load` may `show` what it
 * has so far. With `keep`, the last key's answer stays until the new one's has come.
 */
export function useLive<T>(
  key: string,
  load: (signal: AbortSignal, show: (early: T) => void) => Promise<T>,
  { everyMs = 2000, keep = false } = {},
): Live<T> {
  const [state, setState] = useState<Live<T> & { key?: string }>({});
  const latestLoad = useRef(load);
  latestLoad.current = load;

  useLayoutEffect(() => {
    let [timer, round, isFirst] = [0, new AbortController(), true];
    const cancel = (): void => {
      clearTimeout(timer);
      round.abort();
    };
    const ask = async (): Promise<void> => {
      cancel();
      round = new AbortController();
      const { signal } = round;
      const show = (data: T): void => void (signal.aborted || setState({ key, data }));
      const before = performance.now();
      // Whatever is dear to answer is asked for less often.
      let pauseMs = everyMs;
      try {
        show(await latestLoad.current(signal, isFirst ? show : () => {}));
        isFirst = false;
        pauseMs = Math.max(everyMs, Math.min(15_000, (performance.now() - before) * 5));
      } catch (error) {
        if (signal.aborted) return;
        const problem = awaySince.value ? undefined : messageOf(error);
        const isGone = error instanceof CreelError && error.code === "notFound";
        // While the server is away, the view keeps what it had, even if that is of the filter before.
        if (problem === undefined) setState((last) => ({ key: last.key, data: last.data }));
        else setState((last) => ({ key, data: last.key === key ? last.data : undefined, problem, isGone }));
      }
      if (!signal.aborted) timer = window.setTimeout(() => document.hidden || ask(), pauseMs);
    };
    void ask();
    const stopWatching = wakeUps.watch(ask);
    return () => {
      stopWatching();
      cancel();
    };
  }, [key, everyMs]);

  return state.key === key || keep ? state : {};
}

/** The same for one route. The answer stays while only the query changes, so that a filter does not blank the page. */
export function useRoute<T>(route: string, query: Query = {}, everyMs?: number): Live<T> {
  return useLive(withQuery(route, query), (signal) => call<T>(route, { query, signal }), { everyMs, keep: true });
}

export function useQueues(everyMs = 10_000): Live<Queue[]> {
  const { data, problem } = useRoute<{ queues: Queue[] }>("queues", {}, everyMs);
  return { data: data?.queues, problem };
}

interface ActionOptions {
  /** What the action was tried on. A problem goes when that changes. */
  about?: string;
  /** The view does not show what came of the action, so an unknown result is still told when the server is back. */
  keepsDoubt?: boolean;
}

/** A change that the user asks for: one at a time, and with its refusal shown for as long as the cause lasts. */
export function useAction({ about, keepsDoubt }: ActionOptions = {}) {
  const [state, setState] = useState<{ busy: boolean; error?: unknown; about?: string }>({ busy: false });
  const clear = (): void => setState(({ busy }) => ({ busy }));
  const run = async (action: () => Promise<unknown>): Promise<void> => {
    if (state.busy) return;
    setState({ busy: true });
    try {
      await action();
      setState({ busy: false });
      refresh();
    } catch (error) {
      setState({ busy: false, error, about });
    }
  };
  const { busy, error } = state;
  useLayoutEffect(() => {
    if (!isOutage(error) || (keepsDoubt && error instanceof UnknownResult)) return undefined;
    return awaySince.watch((since) => since === undefined && clear());
  }, [error]);
  useLayoutEffect(() => void (error !== undefined && state.about !== about && clear()), [error, about]);
  return { busy, problem: error === undefined ? undefined : messageOf(error), run, clear };
}
