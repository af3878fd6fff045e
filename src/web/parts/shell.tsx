import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { links } from "../address.ts";
import { call, isStandby } from "../api.ts";
import { awaySince } from "../clock.ts";
import { clock, printable } from "../format.ts";
import icon from "../icon.svg";
import { destinations, isHelpOpen, sections, shortcuts } from "../keys.ts";
import { useLive } from "../live.ts";
import { caller, logOut, session } from "../session.ts";
import { useStore } from "../store.ts";
import { switchTheme, theme } from "../theme.ts";
import type { Caller } from "../types.ts";
import { Dialog } from "./dialogs.tsx";

export function Brand() {
  return (
    <a class="brand" href={links.overview}>
      <img src={icon} alt="" width="18" height="18" /> Creel
    </a>
  );
}

/** The frame around every view. A new `subject` starts at the top, as a new page would. */
export function Shell({
  section,
  subject,
  children,
}: {
  section?: string;
  subject: string;
  children: ComponentChildren;
}) {
  const [away, who, colours, showsHelp] = [
    useStore(awaySince),
    useStore(caller),
    useStore(theme),
    useStore(isHelpOpen),
  ];
  // This also notices an absent server, or a revoked token, on a view that asks for little itself.
  useLive("caller", async (signal) => caller.set(await call<Caller>("caller", { signal })), { everyMs: 3000 });
  const main = useRef<HTMLElement>(null);
  const shown = useRef(subject);
  useLayoutEffect(() => {
    if (shown.current === subject) return;
    shown.current = subject;
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, [subject]);

  return (
    <>
      <button type="button" class="skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <header class="top">
        <Brand />
        <nav aria-label="Sections">
          {sections.map(({ parts, title, href }) => (
            <a key={href} href={href} aria-current={parts.includes(section) ? "page" : undefined}>
              {title}
            </a>
          ))}
        </nav>
        <div class="tools">
          {session.value.token !== undefined && (
            <>
              <span class="cut" title={who && printable(describeRights(who))}>
                {printable(who?.user ?? "")}
              </span>
              <button type="button" class="plain" onClick={logOut}>
                Log out
              </button>
            </>
          )}
          <button type="button" class="plain" onClick={switchTheme}>
            {colours === "dark" ? "Light" : "Dark"}
          </button>
          <button type="button" class="plain wide" onClick={() => isHelpOpen.set(true)}>
            Keys
          </button>
          <a class="button" href={links.submit} aria-current={section === "submit" ? "page" : undefined}>
            Submit
          </a>
        </div>
      </header>
      {away !== undefined && <Away since={away} />}
      <main ref={main} tabIndex={-1} class={away === undefined ? undefined : "stale"}>
        {children}
      </main>
      {showsHelp && <Help />}
    </>
  );
}

function Away({ since }: { since: number }) {
  if (useStore(isStandby))
    return (
      <p class="away" role="alert">
        <b>Another server leads now.</b> This is how things stood at {clock(since)}.{" "}
        <a href={location.href} target="_self">
          Go to the leader
        </a>
      </p>
    );
  return (
    <p class="away" role="alert">
      <b>The server is away.</b> This is how things stood at {clock(since)}. The page catches up when it is back, and
      only then applies a new filter.
    </p>
  );
}

function Help() {
  const close = (): void => isHelpOpen.set(false);
  const rows = [
    ...destinations.map(({ key, title }) => ({ keys: ["g", key], does: title })),
    ...shortcuts.map(({ key, does }) => ({ keys: [key], does })),
    { keys: ["Esc"], does: "Leave a field or a dialog" },
  ];
  return (
    <Dialog title="Keys" onClose={close}>
      <dl class="keys">
        {rows.map(({ keys, does }) => (
          <div key={does}>
            <dt>
              {keys.map((key) => (
                <kbd key={key}>{key}</kbd>
              ))}
            </dt>
            <dd>{does}</dd>
          </div>
        ))}
      </dl>
      <div class="buttons">
        <button type="button" onClick={close}>
          Close
        </button>
      </div>
    </Dialog>
  );
}

function describeRights({ role, groups, adminOf }: Caller): string {
  const queues = adminOf.length > 0 ? `Admin of ${adminOf.join(", ")}` : "User";
  return `${role === "admin" ? "Admin" : queues}. Groups: ${groups.join(", ") || "none"}`;
}
