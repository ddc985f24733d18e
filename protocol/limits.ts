export interface ProtocolLimits {
  /** Logged-in connections. */
  readonly connections: number;
  /** How many more the owner may open, to see and stop the others. */
  readonly reservedConnections: number;
  /** Further sockets: clients that are logging in, and cancel requests. */
  readonly logins: number;
  /** From accepting a socket to a proven password. */
  readonly loginMilliseconds: number;
  /** A message that carries SQL, parameters or COPY data. */
  readonly messageBytes: number;
}

export const defaultLimits: ProtocolLimits = {
  connections: 1000,
  reservedConnections: 3,
  logins: 1000,
  loginMilliseconds: 30_000,
  messageBytes: 64 * 1024 * 1024,
};

/** The limit for messages without SQL, parameters or COPY data, and all that is sent before login. Postgres has the same limit. */
export const smallMessageBytes = 10_000;
