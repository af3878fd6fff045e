/** A download has to carry the token, so it passes through the browser's memory. */
export const largestDownload = 256 * 1024 ** 2;

/** Has the browser save this as a file. */
export function saveFile(name: string, content: Blob | string): void {
  // With no type of its own, the browser does not add one to the name.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
