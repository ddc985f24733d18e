import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { times } from '../../../sandbox/random.js';
import { attempt, useShop } from '../harness.js';
import { psqlProgram } from '../postgres-programs.js';

const shop = useShop({ allowWrites: true });

function psql(commands: string[], input = '') {
  const options = ['--no-psqlrc', '--csv', '--tuples-only', '--set=ON_ERROR_STOP=1', '--set=VERBOSITY=verbose'];
  return attempt(psqlProgram, [...options, ...commands.map((sql) => `--command=${sql}`)], { env: shop.env, input });
}

const csv = (prefix: string, rows: number): string =>
  times(rows, (at) => `${prefix}${1000 + at},"a ""quoted"", é",${at % 2 ? at : ''}\n`).join('');

const tables = [
  { table: 'dynamodb.orders', key: '"orderId"', columns: '"orderId", status, amount' },
  { table: 'opensearch.customers', key: '_id', columns: '_id, name, points' },
];

for (const { table, key, columns } of tables) {
  const copy = `\\copy ${table} (${columns}) FROM pstdin (FORMAT csv)`;
  const copied = async (prefix: string): Promise<string> =>
    (await psql([`SELECT ${columns} FROM ${table} WHERE ${key} LIKE '${prefix}%' ORDER BY 1`])).stdout;

  test(`\\copy FROM loads ${table} once atomic_writes is off`, async () => {
    const rows = csv('many', 300);
    expect((await psql([copy], rows)).stderr).toMatch(/0A000[\s\S]*pgspan\.atomic_writes/);
    expect(await copied('many')).toBe('');
    expect(await psql(['SET pgspan.atomic_writes = off', copy], rows)).toMatchObject({ stdout: 'SET\nCOPY 300\n' });
    expect(await copied('many')).toBe(rows);
  });

  test(`\\copy FROM with a bad line leaves ${table} as it was`, async () => {
    expect((await psql([copy], `${csv('bad', 1)}bad,x,not a number\n`)).stderr).toContain('22P02');
    expect(await copied('bad')).toBe('');
  });
}

test('psql under WIN1252 writes, finds and prints its characters', async () => {
  // The script and its output are bytes that are no UTF-8, so they go through files.
  const folder = mkdtempSync(join(tmpdir(), 'pgspan-psql-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [script, output] = [join(folder, 'script.sql'), join(folder, 'output')];
  const text = '\x80 caf\xe9';
  const lines = [
    `\\connect -reuse-previous=on "application_name=caf\xe9"`,
    '\\encoding',
    `INSERT INTO dynamodb.orders ("orderId", status) VALUES ('${text}', 'Zo\xeb');`,
    `SELECT status AS "\xe9tat" FROM dynamodb.orders WHERE "orderId" = $1 \\bind '${text}' \\g`,
    `COPY (SELECT "orderId" FROM dynamodb.orders WHERE "orderId" = '${text}') TO STDOUT;`,
    "SELECT U&'\\0436';",
  ];
  writeFileSync(script, lines.join('\n'), 'latin1');
  const options = ['--no-psqlrc', '--quiet', '--csv', `--file=${script}`, `--output=${output}`];
  const { stdout, stderr } = await attempt(psqlProgram, options, { env: { ...shop.env, PGCLIENTENCODING: 'WIN1252' } });
  expect(stdout).toBe('WIN1252\n');
  expect(readFileSync(output, 'latin1')).toBe(`\xe9tat\nZo\xeb\n${text}\n`);
  expect(stderr).toContain('0xd0 0xb6 in encoding "UTF8" has no equivalent in encoding "WIN1252"');
  expect((await psql([`SELECT status FROM dynamodb.orders WHERE "orderId" = '€ café'`])).stdout).toBe('Zoë\n');
});
