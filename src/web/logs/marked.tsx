import { spellingsOf } from "../../util/log-text.ts";

/** Between its matches, which are at the odd positions. */
export function splitAt(search: string, text: string): string[] {
  const literal = (spelling: string): string => spelling.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const characters = spellingsOf(search).map((spellings) => `(?:${spellings.map(literal).join("|")})`);
  return text.split(new RegExp(`(${characters.join("")})`));
}

/** Text with each match of a search marked. */
export function Marked({ text, search }: { text: string; search: string }) {
  const pieces = search === "" ? [text] : splitAt(search, text);
  return <>{pieces.map((piece, position) => (position % 2 === 1 ? <mark key={position}>{piece}</mark> : piece))}</>;
}
