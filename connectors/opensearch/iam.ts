import type { Need } from '../../catalog/connector.js';
import type { Connection } from './transport/cluster.js';

/** AWS's own host names give a domain's name or a collection's id. A custom one gives neither. Writes are POSTs too. */
export function searchNeeds({ url, aws }: Connection): Need[] {
  const { hostname } = new URL([url].flat()[0] as string);
  const region = aws?.region ?? '*';
  if (aws?.service === 'aoss') {
    const collection = /^(\w+)\.[\w-]+\.aoss\./.exec(hostname)?.[1] ?? '*';
    return [{ action: 'aoss:APIAccessAll', resource: `arn:*:aoss:${region}:*:collection/${collection}` }];
  }
  const domain = /^(?:search|vpc)-([\w-]+)-\w{26}\./.exec(hostname)?.[1] ?? '*';
  const resource = `arn:*:es:${region}:*:domain/${domain}/`;
  return [
    { action: 'es:ESHttpGet', resource: `${resource}*` },
    { action: 'es:ESHttpPost', resource: `${resource}*` },
    { action: 'es:ESHttpDelete', resource: `${resource}_search/*` },
  ];
}
