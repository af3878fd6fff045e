/** How much of a leaf queue a user has held of late. It decides, with present use, whose work goes first. */
export interface RecentUseRecord {
  queue: string;
  user: string;
  /** From 0 to 1. In a journal, 0 stands for a removal. */
  average: number;
  /** In cluster time. The average has decayed since. */
  at: number;
}
