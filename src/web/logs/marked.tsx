/** Text with each match of a search marked. */
export function Marked({ text, search }: { text: string; search: string }) {
  if (search === "") return <>{text}</>;
  const pieces = text.split(new RegExp(`(${search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i"));
  return <>{pieces.map((piece, position) => (position % 2 === 1 ? <mark key={position}>{piece}</mark> : piece))}</>;
}
