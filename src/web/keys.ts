import { go, links } from "./address.ts";
import { Store } from "./store.ts";
import { switchTheme } from "./theme.ts";

/** `parts` are the first parts after /ui of the views that belong to a section. */
export const sections: { key: string; parts: (string | undefined)[]; title: string; href: string }[] = [
  { key: "o", parts: [undefined], title: "Overview", href: links.overview },
  { key: "a", parts: ["apps"], title: "Applications", href: links.apps() },
  { key: "j", parts: ["jobs"], title: "Jobs", href: links.jobs() },
  { key: "n", parts: ["nodes"], title: "Nodes", href: links.nodes() },
  { key: "q", parts: ["queues"], title: "Queues", href: links.queues },
  { key: "u", parts: ["usage"], title: "Usage", href: links.usage },
  { key: "d", parts: ["space", "cache"], title: "Storage", href: links.space },
  { key: "e", parts: ["secrets"], title: "Secrets", href: links.secrets },
];

/** All that `g` and another key lead to. */
export const destinations = [
  ...sections,
  { key: "c", title: "Cache", href: links.cache },
  { key: "s", title: "Submit", href: links.submit },
];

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
  const section = lastKey === "g" ? destinations.find(({ key }) => key === event.key) : undefined;
  const run = section ? () => go(section.href) : shortcuts.find(({ key }) => key === event.key)?.run;
  lastKey = event.key;
  if (!run) return;
  event.preventDefault();
  run();
});
