import type { Call } from '../connection/call.js';
import type { Statement } from '../sql/statements.js';

/** A client's wish to run one statement. */
export interface Request {
  /** Gives the statement as the newest catalog has it. It is called again at each restart. */
  classify(): Statement | Promise<Statement>;
  /** Set under the extended protocol. */
  readonly call: Call | undefined;
  /** Whether no other statement follows in its implicit transaction. */
  isLast(): boolean | Promise<boolean>;
  readonly signal: AbortSignal;
}

export type Reply =
  /** The client has been sent all. */
  | { readonly kind: 'sent' }
  /** The client has been sent as many rows as it asked for, and the portal lives on in the worker. */
  | { readonly kind: 'suspended' }
  /** Rows, if any, and then the CommandComplete, which the caller is to send. */
  | { readonly kind: 'unsent'; readonly messages: Buffer[] };
