import { forgetAll, recall, remember, Store, useStore } from "./store.ts";
import type { Caller } from "./types.ts";

export interface Session {
  needsToken: boolean;
  token?: string;
  /** Why the last token is no longer in use. */
  notice?: string;
  /** The page is about to be loaded anew, and shows nothing until then. */
  hasEnded?: boolean;
}

const needsToken = document.documentElement.dataset.auth === "token";

/**
 * A token that is kept for one tab counts only while the browser keeps the mark that it had at that login. Log out removes
 * the mark, and so reaches the tabs that hear no event: those that are asleep, closed, or on another site for now.
 */
let loginMark = recall("login", "sessionStorage");
const isMarkCurrent = (): boolean => loginMark !== undefined && loginMark === recall("login");

function storedToken(): string | undefined {
  if (isMarkCurrent()) return recall("token", "sessionStorage") ?? recall("token");
  forgetAll("sessionStorage");
  const token = recall("token");
  if (token !== undefined) joinLogin();
  return token;
}

function joinLogin(): void {
  loginMark = recall("login") ?? crypto.getRandomValues(new Uint32Array(2)).join("-");
  for (const shelf of ["localStorage", "sessionStorage"] as const) remember("login", loginMark, shelf);
}

const notice = recall("notice", "sessionStorage");

/** The token is never in a cookie: jobs serve pages on another port of this host, and cookies ignore ports. */
export const session = new Store<Session>({ needsToken, token: needsToken ? storedToken() : undefined, notice });

export const caller = new Store<Caller | undefined>(undefined);

/** Whether the caller is that user or an admin. It is not known until the server has first answered. */
export function useMayManage(owner: string): boolean | undefined {
  const who = useStore(caller);
  return who && (who.role !== "user" || who.user === owner);
}

/** The name to act under on a server without tokens. */
export const claimedUser = new Store(recall("user") ?? "");
claimedUser.watch((user) => remember("user", user));

export function logIn(token: string, stay: boolean): void {
  joinLogin();
  remember("token", token, stay ? "localStorage" : "sessionStorage");
  session.set({ needsToken: true, token });
}

/** Ends the session in every tab of this browser. */
export function logOut(): void {
  for (const key of ["token", "login"]) remember(key, undefined);
  endSession();
  location.replace("/");
}

/** The server has refused the token, or has begun to want one. Other tabs find that out for themselves. */
export function askForToken(why: string): void {
  const { token, hasEnded } = session.value;
  if (hasEnded) return;
  if (token === undefined) {
    session.set({ needsToken: true });
    return;
  }
  if (recall("token") === token) remember("token", undefined);
  endSession();
  remember("notice", why, "sessionStorage");
  location.reload();
}

/** The caller then loads the page anew, which alone is sure to drop every draft, answer and upload of this user's. */
function endSession(): void {
  forgetAll("sessionStorage");
  session.set({ needsToken: true, hasEnded: true });
}

function followLogOut(): void {
  if (session.value.token === undefined || isMarkCurrent()) return;
  endSession();
  location.replace("/");
}

addEventListener("storage", followLogOut);
// Back can bring up a page that the browser has kept whole, with all its memory.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted && session.value.hasEnded) location.reload();
  else if (persisted) followLogOut();
});
