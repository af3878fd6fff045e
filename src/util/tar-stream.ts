const blockBytes = 512;
const types = { file: "File", folder: "Directory", link: "SymbolicLink" } as const;

export interface TarMember {
  path: string;
  kind: keyof typeof types;
  size: number;
  modifiedAt: number;
  /** Of a link. */
  target?: string;
  /** Not called for what is empty. */
  open(): AsyncIterable<Buffer> | Promise<AsyncIterable<Buffer>>;
}

/** A tar of members that are on no disk. It begins with the folder itself, so it is never empty. */
export async function* tarOf(members: Iterable<TarMember> | AsyncIterable<TarMember>): AsyncIterable<Buffer> {
  // This is loaded only now, because the agent has to stay small and most agents never fetch a folder.
  const { Header, Pax } = await import("tar");
  function* headerOf({ path, kind, size, modifiedAt, target: linkpath }: Omit<TarMember, "open">): Iterable<Buffer> {
    const header = new Header({ path, type: types[kind], size, linkpath, mode: 0o755, mtime: new Date(modifiedAt) });
    const block = Buffer.alloc(blockBytes);
    // The plain header has whole seconds, and a job may look for its newest file.
    if (header.encode(block) || modifiedAt % 1000 > 0)
      yield new Pax({ path, size, linkpath, mtime: new Date(modifiedAt) }).encode();
    yield block;
  }
  yield* headerOf({ path: ".", kind: "folder", size: 0, modifiedAt: 0 });
  for await (const member of members) {
    yield* headerOf(member);
    if (member.size > 0) yield* await member.open();
    if (member.size % blockBytes > 0) yield Buffer.alloc(blockBytes - (member.size % blockBytes));
  }
  yield Buffer.alloc(2 * blockBytes);
}
