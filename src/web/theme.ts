import { recall, remember, Store } from "./store.ts";

type Theme = "light" | "dark";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const ofSystem = (): Theme => (prefersDark.matches ? "dark" : "light");
const chosen = (): Theme => (["light", "dark"] as const).find((each) => each === recall("theme")) ?? ofSystem();

export const theme = new Store(chosen());

/** A choice that agrees with the system's is not kept, so that the page follows the system again. */
export function switchTheme(): void {
  const next = theme.value === "dark" ? "light" : "dark";
  remember("theme", next === ofSystem() ? undefined : next);
  theme.set(next);
}

const apply = (): void => document.documentElement.setAttribute("data-theme", theme.value);
apply();
theme.watch(apply);
prefersDark.addEventListener("change", () => theme.set(chosen()));
