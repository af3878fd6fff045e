const withoutFences = (page: string) => page.replace(/^ *```.*?^ *```/gms, "");

/** The targets of a page's links and pictures, as they are written. */
export function linksIn(page: string): string[] {
  const prose = withoutFences(page).replace(/(`+)[^`].*?\1/g, "");
  const forms = [/\]\(([^)\s]+)[^)]*\)/g, /^\[[^\]]+\]: *(\S+)/gm, /<\w[^>]* (?:src|href)="([^"]+)"/g];
  return forms.flatMap((form) => [...prose.matchAll(form)].map(([, target]) => target));
}

/** The anchor that GitHub gives to each heading. */
export function anchorsOf(page: string): string[] {
  const slugs = [...withoutFences(page).matchAll(/^#{1,6} +(.*?) *$/gm)].map(([, heading]) =>
    heading
      .replace(/\]\([^)]*\)/g, "")
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, "")
      .replaceAll(" ", "-"),
  );
  return slugs.map((slug, at) => {
    const earlier = slugs.slice(0, at).filter((other) => other === slug).length;
    return earlier === 0 ? slug : `${slug}-${earlier}`;
  });
}
