import { useEffect, useRef, useState } from "preact/hooks";
import { messageOf } from "../../util/errors.ts";
import { sentence } from "../format.ts";
import { Problem } from "../parts/notices.tsx";

type Ending = { code: number } | { problem: string };

export function TerminalPanel({ containerId, canOpen }: { containerId: string; canOpen: boolean }) {
  const screen = useRef<HTMLDivElement>(null);
  const [{ count, ending }, setShells] = useState<{ count: number; ending?: Ending }>({ count: 0 });
  useEffect(() => {
    if (count === 0) return undefined;
    const leaving = new AbortController();
    const end = (how: Ending): void => void (leaving.signal.aborted || setShells({ count, ending: how }));
    // The emulator is larger than all the rest of the page.
    import("./shell.ts")
      .then(({ runShell }) => runShell(containerId, screen.current as HTMLDivElement, leaving.signal))
      .then(
        (code) => end({ code }),
        (error) => end({ problem: sentence(messageOf(error)) }),
      );
    return () => leaving.abort();
  }, [count]);
  const isOpen = count > 0 && !ending;
  return (
    <section class="shell" aria-label="Terminal">
      <div class="toolbar">
        {isOpen && (
          <button type="button" onClick={() => setShells({ count: 0 })}>
            Close the terminal
          </button>
        )}
        {!isOpen && canOpen && (
          <button type="button" onClick={() => setShells({ count: count + 1 })}>
            Open a terminal
          </button>
        )}
        <span class="muted" role="status">
          {ending && "code" in ending
            ? `The shell has ended with code ${ending.code}.`
            : canOpen && "A shell inside the container, for its owner and admins. It ends when you leave this view."}
        </span>
      </div>
      <Problem text={ending && "problem" in ending ? ending.problem : undefined} />
      <div ref={screen} class="screen" hidden={count === 0} />
    </section>
  );
}
