import type { User } from '../catalog/access.js';
import type { ErrorFields } from '../catalog/errors.js';
import type { Encoding } from './encodings/encoding.js';

/** The client's end of a session. */

export interface Login {
  readonly user: string;
  readonly processId: number;
  readonly settings: ReadonlyMap<string, string>;
}

export interface Identity {
  readonly user: User;
  readonly processId: number;
}

export interface Output {
  /** Takes whole backend messages. Resolves when the client is ready for more, or gone. */
  write(messages: Uint8Array): Promise<void>;
  notice(notice: { readonly code: string; readonly message: string; readonly fields: ErrorFields }): void;
  parameterStatus(name: string, value: string): void;
  /** Told of the client's encoding. An output without this reads UTF-8 only. */
  useEncoding?(encoding: Encoding | undefined): void;
  /** Sends the CopyInResponse, and gives the client's data. */
  copyIn(response: Uint8Array): AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
}
