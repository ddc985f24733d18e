import { Hang } from './retry.js';

const interruptions = new Set(['ECONNRESET', 'EPIPE', 'ETIMEDOUT', 'EAI_AGAIN', 'ERR_STREAM_PREMATURE_CLOSE']);
const absences = new Set(['ECONNREFUSED', 'ENOTFOUND', 'EHOSTUNREACH', 'ENETUNREACH']);

/** Whether the exchange broke off or fell silent, so that another may get through. */
export function isInterruption(error: NodeJS.ErrnoException): boolean {
  return error instanceof Hang || error.name === 'TimeoutError' || interruptions.has(error.code ?? '');
}

/** Whether nothing answers at the address. */
export function isAbsence({ code = '' }: NodeJS.ErrnoException): boolean {
  return absences.has(code);
}
