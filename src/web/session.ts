import { recall, remember, Store } from "./store.ts";
import type { Caller } from "./types.ts";

export interface Session {
  needsToken: boolean;
  token?: string;
  /** Why the last token is no longer in use. */
  notice?: string;
}

const needsToken = document.documentElement.dataset.auth === "token";

/** The token is never in a cookie: jobs serve pages on another port of this host, and cookies ignore ports. */
export const session = new Store<Session>({
  needsToken,
  token: needsToken ? (recall("token", "sessionStorage") ?? recall("token")) : undefined,
});

export const caller = new Store<Caller | undefined>(undefined);

/** The name to act under on a server without tokens. */
export const claimedUser = new Store(recall("user") ?? "");
claimedUser.watch((user) => remember("user", user));

export function logIn(token: string, stay: boolean): void {
  remember("token", token, stay ? "localStorage" : "sessionStorage");
  session.set({ needsToken: true, token });
}

export function logOut(notice?: string): void {
  for (const shelf of ["localStorage", "sessionStorage"] as const) remember("token", undefined, shelf);
  caller.set(undefined);
  session.set({ needsToken: true, notice });
}

// Logging out in one tab does so in all that share the token.
addEventListener("storage", ({ oldValue, newValue }) => {
  if (newValue === null && oldValue === session.value.token) logOut();
});
