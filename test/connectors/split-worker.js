// A thread that has only plain data: a schema's configuration, a table's description, and a statement's account.
import { parentPort, workerData } from 'node:worker_threads';
import { createConnector } from '../../dist/connectors/registry.js';
import { Budget } from '../../dist/federation/fetch/budget.js';

const connector = await createConnector(workerData.schema);

async function work({ description, account, scan, lookup, keys, aggregate }) {
  const source = connector.attach(description);
  const { signal } = new AbortController();
  const budget = new Budget(account, signal);
  const context = {
    signal,
    consistentRead: false,
    pageSize: budget.pageSize(scan ?? lookup ?? aggregate),
    turn: (send) => budget.turn(send),
    meter: (usage) => budget.charge(usage),
  };
  const rows = [];
  const sink = (page) => rows.push(...page.rows);
  if (aggregate) return (await source.aggregates.read(aggregate, context, sink)) && rows;
  const reader = scan ? source.read(scan, context, sink) : source.lookups.open(lookup, context, sink);
  await (scan ? reader.advance(Infinity) : reader.fetch(keys)).finally(() => reader.close());
  return rows;
}

parentPort.on('message', ({ port, ...task }) =>
  work(task).then(
    (rows) => port.postMessage({ rows }),
    ({ code, message }) => port.postMessage({ error: { code, message } }),
  ),
);
