/** A demand's place among its user's. No two are equal. */
export interface Rank {
  /** The higher comes first. Of each other figure, the lower does. */
  priority: number;
  serial: number;
  /** These two order the asks of one application. */
  ownPriority: number;
  ownSerial: number;
}

export const rankOf = ({ priority, serial, ownPriority, ownSerial }: Rank): Rank => ({
  priority,
  serial,
  ownPriority,
  ownSerial,
});

export function compareRanks(a: Rank, b: Rank): number {
  return b.priority - a.priority || a.serial - b.serial || a.ownPriority - b.ownPriority || a.ownSerial - b.ownSerial;
}
