/** What a simulated agent reports of its machine. */
export const idleHealth = {
  problem: null,
  machineMemoryMiB: 0,
  machineMilliCpu: 0,
  usedMemoryMiB: 0,
  usedMilliCpu: 0,
  containersMemoryMiB: 0,
  containersMilliCpu: 0,
};
