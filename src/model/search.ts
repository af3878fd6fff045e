/** The words of a search, each of which has to be found somewhere. */
export const wordsOfSearch = (search: string): string[] => [...new Set(search.match(/\S+/g))];

/** The page writes a tag as #nightly, and people search for what they see. */
export const asTag = (word: string): string => word.replace(/^#(?=.)/, "").toLowerCase();
