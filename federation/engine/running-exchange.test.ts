import { expect, test } from 'vitest';
import { RunningExchange } from './running-exchange.js';

test('once a cancellation has dropped some output, no later output reaches the client', async () => {
  const cancelling = new AbortController();
  const sent = [];
  const link = { signals: new Int32Array(new SharedArrayBuffer(64)), interrupt() {} };
  const exchange = new RunningExchange(link, {
    signal: cancelling.signal,
    mayStream: () => true,
    output: async (bytes) => void sent.push(bytes),
  });
  cancelling.abort(new Error('cancelled'));
  exchange.message({ kind: 'output', step: 0, bytes: Buffer.from('the RowDescription and first rows') });
  exchange.message({ kind: 'outcome', output: Buffer.from('the last rows') });
  const { output, error } = await exchange.result;
  expect([sent, output.length, error.message]).toEqual([[], 0, 'cancelled']);
});
