import { go, links } from "./address.ts";
import { Store } from "./store.ts";
import { switchTheme } from "./theme.ts";

export const sections = [
  { key: "o", part: undefined, title: "Overview", href: links.overview },
  { key: "a", part: "apps", title: "Applications", href: links.apps() },
  { key: "j", part: "jobs", title: "Jobs", href: links.jobs() },
  { key: "n", part: "nodes", title: "Nodes", href: links.nodes() },
  { key: "q", part: "queues", title: "Queues", href: links.queues },
  { key: "u", part: "usage", title: "Usage", href: links.usage },
  { key: "c", part: "cache", title: "Cache", href: links.cache },
  { key: "d", part: "space", title: "Space", href: links.space },
  { key: "e", part: "secrets", title: "Secrets", href: links.secrets },
  { key: "s", part: "submit", title: "Submit", href: links.submit },
] as const;

export const isHelpOpen = new Store(false);

export const shortcuts = [
  { key: "/", does: "Search", run: () => document.querySelector<HTMLElement>("input[type=search]")?.focus() },
  { key: "j", does: "Next row", run: () => moveToRow(1) },
  { key: "k", does: "Previous row", run: () => moveToRow(-1) },
  { key: "t", does: "Light or dark", run: switchTheme },
  { key: "?", does: "This list", run: () => isHelpOpen.set(true) },
];

/** Each row has one link that stands for it, so Enter then opens the row. */
function moveToRow(step: 1 | -1): void {
  const rows = [...document.querySelectorAll<HTMLElement>("a.row")];
  const present = rows.indexOf(document.activeElement as HTMLElement);
  rows[present === -1 ? 0 : present + step]?.focus();
}

let lastKey = "";

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target instanceof HTMLElement && event.target.matches("input, textarea, select")) {
    if (event.key !== "Escape") return;
    // Or the browser would also empty a search box.
    event.preventDefault();
    event.target.blur();
    return;
  }
  const section = lastKey === "g" ? sections.find(({ key }) => key === event.key) : undefined;
  const run = section ? () => go(section.href) : shortcuts.find(({ key }) => key === event.key)?.run;
  lastKey = event.key;
  if (!run) return;
  event.preventDefault();
  run();
});
