import { isIPv6 } from 'node:net';
import type { z } from 'zod';
import { loadConfig } from '../config/load.js';
import { port, text } from '../config/shapes.js';
import { type Server, startServer } from '../server.js';
import { database as account } from '../stores.js';
import { UserError } from '../user-error.js';
import { trapSignals } from './signals.js';

export interface ServeOptions {
  readonly config?: string;
  readonly host?: string;
  readonly port?: string;
  readonly allowPlaintext?: boolean;
}

export async function serve(options: ServeOptions): Promise<void> {
  const onSignal = trapSignals();
  const config = await loadConfig(options.config, process.env);
  const server = await startServer({
    ...config,
    server: {
      ...config.server,
      host: checked('--host', text, options.host) ?? config.server.host,
      port: checked('--port', port, options.port) ?? config.server.port,
      allowPlaintext: options.allowPlaintext ?? config.server.allowPlaintext,
    },
  });
  const stopped = new Promise(onSignal);
  process.stdout.write(greeting(server, config.server.password === undefined));
  await stopped;
  await server.close();
}

function checked<Value>(option: string, shape: z.ZodType<Value>, value: string | undefined): Value | undefined {
  const { data, error } = shape.optional().safeParse(value);
  if (error) throw new UserError(`${option}: ${error.issues[0]?.message}`);
  return data;
}

function greeting({ address, port, password }: Server, passwordIsGenerated: boolean): string {
  const endpoint = (host: string): string => `${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const reachable = address === '0.0.0.0' || address === '::' ? 'localhost' : address;
  const login = passwordIsGenerated ? `${account}:${password}` : account;
  const advice = passwordIsGenerated
    ? 'This password lasts until pgspan stops. Set PGSPAN_PASSWORD to choose one.\n'
    : '';
  const command = `psql "postgresql://${login}@${endpoint(reachable)}/${account}"`;
  return `pgspan is listening on ${endpoint(address)}\n\n  ${command}\n\n${advice}`;
}
