import { randomBytes } from 'node:crypto';
import { type Logger, pino } from 'pino';
import type { Federation } from '../federation/federation.js';
import { fatal, isReport, ProtocolState } from '../protocol/errors.js';
import { defaultLimits } from '../protocol/limits.js';
import { listen } from '../protocol/listener.js';
import { createVerifier } from '../protocol/scram.js';
import { explainListenFailure, resolveListenAddress } from './address.js';
import type { Config } from './config/config.js';
import { database, startFederation } from './stores.js';

export interface Server {
  readonly address: string;
  readonly port: number;
  /** The configured password, or else the one that was generated. */
  readonly password: string | undefined;
  close(): Promise<void>;
}

export async function startServer(config: Config, log: Logger = pino(process.stderr)): Promise<Server> {
  const address = await resolveListenAddress(config.server);
  const password = config.server.password ?? (config.accounts.length > 0 ? undefined : randomBytes(16).toString('hex'));
  const accounts = [
    ...(password ? [{ user: config.owner, verifier: createVerifier(password) }] : []),
    ...config.accounts,
  ];
  const verifiers = new Map(accounts.map(({ user, verifier }) => [user.name, verifier]));
  let federation: Federation | undefined;

  // Listening comes first, so that a taken port is reported before discovery spends time and read units.
  const listener = await listen(address, config.server.port, {
    database,
    verifierOf: (user) => verifiers.get(user),
    async openSession(login, output) {
      if (!federation) throw fatal(ProtocolState.cannotConnectNow, 'the database system is starting up');
      return federation.openSession(login, output);
    },
    limits: { ...defaultLimits, connections: config.server.maxConnections },
    log,
  }).catch((error) => {
    throw explainListenFailure(error, config.server);
  });

  try {
    federation = await startFederation(config, {
      users: accounts.map(({ user }) => user),
      warn: (problem) =>
        log.warn(isReport(problem) ? { code: problem.code, ...problem.fields } : {}, '%s', problem.message),
    });
  } catch (error) {
    await listener.close();
    throw error;
  }
  return {
    address,
    port: listener.port,
    password,
    async close(): Promise<void> {
      await listener.close();
      await federation.close();
    },
  };
}
