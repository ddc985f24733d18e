/** What a connection asks of whoever answers its statements. Methods are called one at a time, except `cancel`. */
export interface Session {
  /** For ReadyForQuery: idle, in a transaction, or in a failed one. */
  readonly status: 'I' | 'T' | 'E';
  /** Runs a simple query to the end of its implicit transaction, failed or not. */
  query(sql: string): Promise<void>;
  parse(statement: string, sql: string, parameterTypes: readonly number[]): Promise<void>;
  bind(binding: Binding): Promise<void>;
  /** Writes ParameterDescription (for a statement) and RowDescription or NoData. If `executeFollows`, the Execute may write it instead. */
  describe(kind: 'statement' | 'portal', name: string, executeFollows: boolean): Promise<void>;
  /** `syncFollows` waits for the next message. If that is Sync, the statement may commit by itself. */
  execute(portal: string, maxRows: number, syncFollows: () => Promise<boolean>): Promise<void>;
  close(kind: 'statement' | 'portal', name: string): Promise<void>;
  sync(): Promise<void>;
  /** Fails the transaction over an error that the connection found itself. */
  fail(): Promise<void>;
  /** Makes the running call, if there is one, reject soon. */
  cancel(): void;
  /** Stops whatever runs, and frees all that the session holds. May be called at any time; never rejects. */
  end(): Promise<void>;
}

export interface Binding {
  readonly portal: string;
  readonly statement: string;
  readonly parameterFormats: readonly number[];
  readonly parameters: readonly (Uint8Array | null)[];
  readonly resultFormats: readonly number[];
}

/** A client's encoding. Both methods throw a `Report` for text that does not convert. */
export interface TextCodec {
  encode(text: string): Buffer;
  decode(bytes: Buffer): string;
}

/** Where a session writes. The connection adds ParseComplete, BindComplete, CloseComplete, errors and ReadyForQuery. */
export interface Output {
  /** Takes whole backend messages. Resolves when the client is ready for more, or gone. */
  write(messages: Uint8Array): Promise<void>;
  notice(notice: Report): void;
  parameterStatus(name: string, value: string): void;
  /** From now on the client's strings are in this encoding, or without one in UTF-8. So must be what is written. */
  useEncoding?(encoding: TextCodec | undefined): void;
  /** Sends the CopyInResponse, and gives the client's data. */
  copyIn(response: Uint8Array): AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
  /** Ends the connection with this error as soon as it would wait for the client. Until then it still gives answers. */
  dismiss?(error: Report): void;
  /** Whether the connection waits for the client to send or to read, under Postgres's names for that. */
  waitEvent?(): 'ClientRead' | 'ClientWrite' | undefined;
}

/**
 * A notice, or an error that a session rejects with. `fields` has node-postgres's names (`severity`, `detail`, `hint`,
 * `position`, `where`, `routine` and so on); the severity FATAL ends the connection.
 */
export interface Report {
  readonly code: string;
  readonly message: string;
  readonly fields: object;
}

/** The client's end of the socket. */
export interface Peer {
  readonly address: string | undefined;
  readonly port: number | undefined;
  readonly tls: { readonly version: string; readonly cipher: string } | undefined;
}

export interface Login {
  readonly user: string;
  /** The process id of the connection's cancel key. */
  readonly processId: number;
  /** Undefined for a session that has no socket. */
  readonly peer?: Peer;
  /** The start-up packet's settings, with those of `options` spelled out. */
  readonly settings: ReadonlyMap<string, string>;
}

/** Opens a session, which reports its first parameter statuses before it resolves. */
export type SessionFactory = (login: Login, output: Output) => Promise<Session>;
