// Work that comes in two sizes. Each statement's answer is checked against the generator.
import assert from 'node:assert/strict';
import type { TextRow } from '../sandbox/reference/result.js';
import { assertRows, columnsOf, revenueIn, revenueOf, revenueSql } from './generated/answers.js';
import { attributesOf, customer, type TableSpec } from './generated/tables.js';
import type { Options } from './options.js';

export interface Job {
  readonly sql: string;
  readonly table?: TableSpec;
  /** The index of customers that it reads. */
  readonly index?: { readonly name: string; readonly documents: number };
  check(rows: readonly TextRow[]): void;
}

export interface Workload {
  readonly name: string;
  /** At the usual size times `scale`. */
  job(scale: number): Job;
}

export function growthWorkloads({ orders: items, customers, seed }: Options): Workload[] {
  const orders = (scale: number): TableSpec => ({
    kind: 'orders',
    name: `orders_${scale}`,
    items: items * scale,
    customers: customers * scale,
    seed,
  });
  const index = (scale: number): Required<Job>['index'] => ({
    name: `customers_${scale}`,
    documents: customers * scale,
  });
  const wide = (attributes: number, count: number): Job =>
    selectAll({ kind: 'wide', name: `wide_${attributes}_${count}`, items: count, attributes, seed });
  const nested = (depth: number, count: number): Job =>
    selectAll({ kind: 'nested', name: `nested_${depth}_${count}`, items: count, depth, seed });
  const few = Math.floor(items / 10);

  return [
    { name: 'scan of a table', job: (scale) => selectAll(orders(scale)) },
    {
      name: 'scan of an index',
      job: (scale) => ({
        sql: `SELECT ${Object.keys(customer(seed, 0))} FROM opensearch.${index(scale).name}`,
        index: index(scale),
        check: (rows) => assertRows(rows, customers * scale, (at) => Object.values(customer(seed, at))),
      }),
    },
    {
      name: 'join',
      job: (scale) => ({
        sql: revenueSql(orders(scale).name, index(scale).name),
        table: orders(scale),
        index: index(scale),
        check: (rows) => assert.deepEqual(revenueIn(rows), revenueOf(orders(scale))),
      }),
    },
    { name: 'sort', job: (scale) => sorted(selectAll(orders(scale))) },
    { name: 'COPY', job: (scale) => copied(selectAll(orders(scale))) },
    { name: 'more wide records', job: (scale) => wide(100, few * scale) },
    { name: 'wider records', job: (scale) => wide(100 * scale, few) },
    { name: 'more nested records', job: (scale) => nested(30, few * scale) },
    { name: 'deeper records', job: (scale) => nested(3 * scale, items) },
  ];
}

function selectAll(table: TableSpec): Job {
  const columns = Object.keys(attributesOf(table));
  return {
    sql: `SELECT ${columns} FROM dynamodb.${table.name}`,
    table,
    check: (rows) => assertRows(rows, table.items, columnsOf(table, columns)),
  };
}

function sorted(job: Job): Job {
  return {
    ...job,
    sql: `${job.sql} ORDER BY amount`,
    check(rows) {
      job.check(rows);
      const amounts = rows.map(([_id, _customer, amount]) => Number(amount));
      assert(
        amounts.every((amount, at) => amount >= (amounts[at - 1] ?? 0)),
        'The rows are not in order.',
      );
    },
  };
}

function copied(job: Job): Job {
  return {
    ...job,
    sql: `COPY (${job.sql}) TO STDOUT`,
    check: (lines) => job.check(lines.map(([line]) => String(line).split('\t'))),
  };
}
