import { useLayoutEffect } from "preact/hooks";
import { printable } from "../util/wording.ts";
import { path, type Query, withQuery } from "./api.ts";
import { newEntry, noteScroll, stopRestoring } from "./scroll.ts";
import { Store } from "./store.ts";

/** All that says what is on the page is in its address. */
export const address = new Store(new URL(location.href));

export const links = {
  overview: "/",
  apps: (query?: Query) => withQuery("/ui/apps", query),
  app: (id: string) => path`/ui/apps/${id}`,
  logs: (id: string, query?: Query) => withQuery(path`/ui/apps/${id}/logs`, query),
  inside: (id: string, query?: Query) => withQuery(path`/ui/apps/${id}/inside`, query),
  spec: (id: string) => path`/ui/apps/${id}/spec`,
  outputs: (id: string) => path`/ui/apps/${id}/outputs`,
  jobs: (query?: Query) => withQuery("/ui/jobs", query),
  job: (name: string) => path`/ui/jobs/${name}`,
  versions: (name: string, query?: Query) => withQuery(path`/ui/jobs/${name}/versions`, query),
  nodes: (query?: Query) => withQuery("/ui/nodes", query),
  node: (name: string) => path`/ui/nodes/${name}`,
  queues: "/ui/queues",
  usage: "/ui/usage",
  cache: "/ui/cache",
  space: "/ui/space",
  secrets: "/ui/secrets",
  submit: "/ui/submit",
  deploy: (query?: Query) => withQuery("/ui/submit", { to: "deploy", ...query }),
};

export function go(href: string, { replace = false } = {}): void {
  const isSame = new URL(href, location.href).href === location.href;
  noteScroll();
  stopRestoring();
  if (replace || isSame) history.replaceState(history.state, "", href);
  else history.pushState(newEntry(), "", href);
  address.set(new URL(location.href));
}

export function parameter(name: string): string {
  return address.value.searchParams.get(name) ?? "";
}

/** Nothing, unless it is a whole number. */
export function numberParameter(name: string): number | undefined {
  return /^\d{1,15}$/.test(parameter(name)) ? Number(parameter(name)) : undefined;
}

/** The present address, with these parameters changed. */
export function changed(changes: Query): string {
  const { pathname, searchParams } = address.value;
  const present = [...searchParams.keys()].map((name) => [name, searchParams.getAll(name)]);
  return withQuery(pathname, { ...Object.fromEntries(present), ...changes });
}

/** The parts after /ui. */
export function partsOf({ pathname }: URL): string[] {
  const parts = pathname.split("/").filter(Boolean).slice(1);
  try {
    return parts.map(decodeURIComponent);
  } catch {
    return parts;
  }
}

export function useTitle(title: string): void {
  useLayoutEffect(() => {
    document.title = `${printable(title)} · Creel`;
  }, [title]);
}

addEventListener("popstate", () => address.set(new URL(location.href)));

addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (!link || link.target || link.download || link.origin !== location.origin) return;
  if (!/^\/(ui(\/|$)|$)/.test(link.pathname)) return;
  event.preventDefault();
  go(link.href);
});
