import { totalmem } from 'node:os';

/** What the main thread and two workers need, with room for a statement. */
export const leastMemoryMegabytes = 512;

/** Three quarters of the container's memory, or of the machine's. The rest is for the system and its file cache. */
export function defaultMemoryMegabytes(): number {
  const available = Math.min(process.constrainedMemory() || Infinity, totalmem());
  return Math.max(leastMemoryMegabytes, Math.floor((available * 0.75) / 2 ** 20));
}
