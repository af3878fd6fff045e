/**
 * A container whose logs have no more than this in all sends them with its end, and they are stored in its row. A
 * request and a synced file for each would cost more than all else in a short task.
 */
export const smallLogBytes = 2048;
