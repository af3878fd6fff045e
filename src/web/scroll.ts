/**
 * Back and Forward return to where a view was scrolled. The browser would try that at once, when the view has yet to
 * load what it lists, and is too short.
 */

const patienceMs = 10_000;

const positions = new Map<string, number>();
let restoring: AbortController | undefined;

/** For `pushState`. */
export const newEntry = (): { key: string } => ({ key: Math.random().toString(36) });

export function noteScroll(): void {
  if (!restoring) positions.set(history.state?.key, scrollY);
}

export function stopRestoring(): void {
  restoring?.abort();
  restoring = undefined;
}

function restore(): void {
  stopRestoring();
  const wanted = positions.get(history.state?.key) ?? 0;
  restoring = new AbortController();
  const [{ signal }, until] = [restoring, performance.now() + patienceMs];
  for (const input of ["wheel", "touchstart", "keydown", "pointerdown"])
    addEventListener(input, stopRestoring, { signal });
  const attempt = (): void => {
    if (signal.aborted) return;
    scrollTo(0, wanted);
    if (Math.abs(scrollY - wanted) < 1 || performance.now() > until) stopRestoring();
    else requestAnimationFrame(attempt);
  };
  requestAnimationFrame(attempt);
}

history.scrollRestoration = "manual";
history.replaceState(history.state ?? newEntry(), "");
addEventListener("scroll", noteScroll, { passive: true });
addEventListener("popstate", restore);
