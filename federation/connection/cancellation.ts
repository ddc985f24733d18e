/** Node's timers overflow past this. */
export const longestTimerMs = 2 ** 31 - 1;

/** The signal of the steps that tidy up, which must run to their end. */
export const uncancelled = new AbortController().signal;
