/** What the server's search of a log and the web page's display of it have to agree on. */

/** The source of a pattern for a colour code or another of a terminal's escapes, which the page does not show. */
export const terminalEscape = String.raw`\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))`;

/** For each character of a search, the texts that match it: in either case, and with its accents composed or apart. */
export function spellingsOf(search: string): string[][] {
  return [...search.normalize()].map((character) => {
    const cases = [character, character.toLowerCase(), character.toUpperCase()];
    // "ß" is "SS" in upper case, which nobody who searches for it expects.
    const single = cases.filter((each) => [...each].length === 1);
    return [...new Set(single.flatMap((each) => [each, each.normalize("NFD")]))];
  });
}
