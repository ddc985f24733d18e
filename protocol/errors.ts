import type { Report } from './session.js';

export const ProtocolState = {
  protocolViolation: '08P01',
  featureNotSupported: '0A000',
  characterNotInRepertoire: '22021',
  invalidAuthorization: '28000',
  invalidPassword: '28P01',
  invalidCatalogName: '3D000',
  syntaxError: '42601',
  tooManyConnections: '53300',
  programLimitExceeded: '54000',
  queryCanceled: '57014',
  adminShutdown: '57P01',
  cannotConnectNow: '57P03',
  internalError: 'XX000',
} as const;

/** An error that the connection finds itself, without asking the session. */
export class ProtocolError extends Error implements Report {
  constructor(
    readonly code: string,
    message: string,
    readonly fields: { readonly severity?: 'FATAL'; readonly hint?: string } = {},
  ) {
    super(message);
  }
}

export function fatal(code: string, message: string, hint?: string): ProtocolError {
  return new ProtocolError(code, message, { severity: 'FATAL', hint });
}

export function isFatal(report: Report): boolean {
  const { severity } = report.fields as { severity?: string };
  return severity === 'FATAL' || severity === 'PANIC';
}

/** An error's code alone does not show it to be a report: Node's EPIPE has the shape of a SQLSTATE. */
export function isReport(error: unknown): error is Report {
  const { code, message, fields } = Object(error) as Partial<Report>;
  return typeof code === 'string' && /^[0-9A-Z]{5}$/.test(code) && typeof message === 'string' && Boolean(fields);
}

export interface Log {
  debug(details: object, message: string): void;
  warn(details: object, message: string): void;
  error(details: object, message: string): void;
}

/** Nobody has vetted an unexpected error's text for secrets, so it goes to the log and not to the client. */
export function toReport(error: unknown, log: Log): Report {
  if (isReport(error)) return error;
  log.error({ err: error }, 'internal error');
  return new ProtocolError(ProtocolState.internalError, 'internal error', { hint: "The server's log has the cause." });
}
