const remembered = 10;

/**
 * Makes a change unless the record has had it under that request id, and returns whether it did. The id is stored in the
 * change's own commit, so a client that has lost the reply may ask again, even of the next leader.
 */
export function unlessRepeated(record: { requestIds?: string[] }, id: string | undefined, change: () => void): boolean {
  if (id !== undefined && record.requestIds?.includes(id)) return false;
  change();
  remember(record, id);
  return true;
}

export function remember(record: { requestIds?: string[] }, id: string | undefined): void {
  if (id !== undefined) record.requestIds = [...(record.requestIds ?? []), id].slice(-remembered);
}
