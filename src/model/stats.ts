/** What one container used at one moment. */
export interface StatsSample {
  at: number;
  /** The average since the sample before. */
  milliCpu: number;
  /** Without page cache. */
  memoryMiB: number;
}
