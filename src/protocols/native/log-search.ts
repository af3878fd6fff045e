import { spellingsOf, terminalEscape } from "../../util/log-text.ts";

/** How much of a line is shown on each side of a match. */
const contextBytes = 160;
/** A longer line is searched in pieces, so that a log with no line ends is never held whole. */
const longestLineBytes = 64 * 1024;
/** The end of a piece waits for the next, since a match may go on there. */
const overlapBytes = 4096;

export interface LogMatches {
  /** One for each line. `offset` is where the match itself starts. */
  matches: { offset: number; line: string }[];
  /** Where to go on from, or null at the end of the log. */
  next: number | null;
  /** Where to go on from once the log has grown. A last line without its end is searched again. */
  resumeAt: number;
}

/**
 * It matches UTF-8 bytes that are read as Latin-1, so a position in the text is a position in the file. Escapes may stand
 * between the characters. One that stands elsewhere is matched too, outside the group, so that nothing is found inside it.
 */
function patternFor(text: string): RegExp {
  const bytesOf = (spelling: string): string => Buffer.from(spelling).toString("hex").replace(/../g, "\\x$&");
  const characters = spellingsOf(text).map((spellings) => `(?:${spellings.map(bytesOf).join("|")})`);
  return new RegExp(`${terminalEscape}|(${characters.join(`(?:${terminalEscape})*`)})`, "g");
}

/** `bytes` start at `offset`. It stops at `limit` matches, or once about `mostBytes` are searched. */
export async function searchLog(
  bytes: AsyncIterable<Buffer>,
  { text, offset, limit, mostBytes }: { text: string; offset: number; limit: number; mostBytes: number },
): Promise<LogMatches> {
  const pattern = patternFor(text);
  const matches: LogMatches["matches"] = [];
  let [position, rest] = [offset, ""];

  /** Takes the matches that start before `end`, and moves on to there, or to just after the last match that fits. */
  const consume = (end: number): void => {
    let consumed = end;
    pattern.lastIndex = 0;
    for (let found = pattern.exec(rest); found && found.index < end; found = pattern.exec(rest)) {
      if (found[1] === undefined) continue;
      const lineEnd = rest.indexOf("\n", found.index) + 1 || rest.length;
      const around = rest.slice(Math.max(0, found.index - contextBytes), found.index);
      const after = rest.slice(found.index, Math.min(lineEnd, pattern.lastIndex + contextBytes));
      const line = Buffer.from(around.slice(around.lastIndexOf("\n") + 1) + after, "latin1").toString();
      // The cut may have gone through a character.
      matches.push({ offset: position + found.index, line: line.replace(/^\ufffd+|\ufffd$|\r?\n$/g, "") });
      pattern.lastIndex = lineEnd;
      if (matches.length === limit) {
        consumed = lineEnd;
        break;
      }
    }
    [position, rest] = [position + consumed, rest.slice(consumed)];
  };

  for await (const chunk of bytes) {
    rest += chunk.toString("latin1");
    const wholeLines = rest.lastIndexOf("\n") + 1;
    consume(rest.length - wholeLines > longestLineBytes ? rest.length - overlapBytes : wholeLines);
    if (matches.length === limit || position - offset >= mostBytes)
      return { matches, next: position, resumeAt: position };
  }
  const resumeAt = position;
  consume(rest.length);
  return { matches, next: null, resumeAt };
}
