// What dynalite and the relay cannot play, written from AWS's documentation.
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer, type Socket } from 'node:net';
import { listenOnLoopback } from '../../../sandbox/loopback.js';
import type { Answer } from '../../../sandbox/relay.js';

export function refusal(type: string, message = 'refused', status = 400): Answer {
  return { status, body: { __type: `com.amazonaws.dynamodb.v20120810#${type}`, message } };
}

/** Hands out the keys ROLE1, ROLE2 and so on, to whoever knows the external id. */
export async function startSts(externalId: string) {
  const sts = { url: '', issued: 0, close: () => void server.close().closeAllConnections() };
  const server = createHttpServer(async (request, response) => {
    const form = new URLSearchParams(Buffer.concat(await request.toArray()).toString());
    if (form.get('Action') !== 'AssumeRole' || form.get('ExternalId') !== externalId) {
      const error = '<Type>Sender</Type><Code>AccessDenied</Code><Message>not authorized</Message>';
      return response.writeHead(403).end(`<ErrorResponse><Error>${error}</Error></ErrorResponse>`);
    }
    return response.end(`<AssumeRoleResponse><AssumeRoleResult><Credentials>
      <AccessKeyId>ROLE${++sts.issued}</AccessKeyId>
      <SecretAccessKey>role-secret</SecretAccessKey>
      <SessionToken>role-token</SessionToken>
      <Expiration>${new Date(Date.now() + 3_600_000).toISOString()}</Expiration>
    </Credentials></AssumeRoleResult></AssumeRoleResponse>`);
  });
  sts.url = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  return sts;
}

/** The network between pgspan and a server on loopback: it can cut replies and go down. */
export async function startLine(targetUrl: string) {
  const sockets = new Set<Socket>();
  const server = createServer((near) => {
    const far = connect(Number(new URL(targetUrl).port), '127.0.0.1');
    sockets.add(near);
    for (const end of [near, far]) {
      end.on('error', () => {});
      end.on('close', () => {
        sockets.delete(near);
        near.destroy();
        far.destroy();
      });
    }
    near.pipe(far);
    far.on('data', (chunk) => {
      if (near.writableEnded) return;
      if (line.cuts > 0 && line.cuts--) near.end(chunk.subarray(0, -10));
      else near.write(chunk);
    });
  });
  const port = await listenOnLoopback(server);
  const line = {
    url: `http://127.0.0.1:${port}`,
    sockets,
    /** How many of the next replies lose their end. */
    cuts: 0,
    async down() {
      const closed = once(server.close(), 'close');
      for (const socket of sockets) socket.destroy();
      await closed;
    },
    up: () => once(server.listen(port, '127.0.0.1'), 'listening'),
  };
  return line;
}
