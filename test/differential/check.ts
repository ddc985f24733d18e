import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { assertAnswer, assertSameLines, type Expectation, expectationFor } from '../../sandbox/reference/compare.js';
import { faults } from '../../sandbox/reference/faults.js';
import type { PlainPostgres } from '../../sandbox/reference/plain-postgres.js';
import { type Protocol, type Result, runOnWire } from '../../sandbox/reference/result.js';
import type { Case, Suite } from '../../sandbox/reference/suite.js';
import { assertReads } from './bounds.js';
import type { Rig } from './rig.js';

export interface Mode {
  readonly name: string;
  readonly protocol: Protocol;
  /** Bounds on reads hold only where this is empty. */
  readonly settings: readonly string[];
  /** A query's third run takes its plan from the cache. */
  readonly earlierRuns?: number;
}

export function modesFor({ tiny = { page: 1, batch: 1 } }: Suite): Mode[] {
  const sizes = [`SET pgspan.page_size = ${tiny.page}`, `SET pgspan.batch_size = ${tiny.batch}`];
  return [
    { name: 'pushdown off', protocol: 'simple', settings: ['SET pgspan.pushdown = off'] },
    { name: 'tiny pages and batches', protocol: 'extended', settings: sizes },
    { name: 'simple protocol', protocol: 'simple', settings: [] },
    { name: 'extended protocol, cached plan', protocol: 'extended', settings: [], earlierRuns: 2 },
  ];
}

/** Fails unless pgspan answers as plain Postgres does, in every mode and within the case's bounds. */
export async function checkCase(rig: Rig, given: Case): Promise<void> {
  const expected = given.error || given.shows ? undefined : await referenceAnswer(rig.plain, given);
  for (const mode of modesFor(rig.suite).filter(({ settings }) => !given.shows || settings.length === 0)) {
    const client = await connectIn(rig, mode);
    await checkOn(client, rig, mode, given, expected).finally(() => client.end());
  }
}

export async function referenceAnswer(plain: PlainPostgres, given: Case): Promise<Expectation> {
  await plain.reset();
  for (const sql of given.setup ?? []) await plain.run(sql);
  const expected = await expectationFor(given.reference ?? given.sql, (sql) => plain.run(sql, given.params));
  const printed = expected.rows.map((row) => row.map((value) => value ?? 'NULL').join('|'));
  if (given.rows) await labelled('plain Postgres', () => assertSameLines(printed, given.rows ?? [], expected.ordered));
  return expected;
}

export async function connectIn(rig: Rig, mode: Mode): Promise<pg.Client> {
  const client = await rig.pgspan.connect();
  for (const setting of ["SET TimeZone = 'UTC'", ...mode.settings]) await client.query(setting);
  return client;
}

export function checkOn(
  client: pg.Client,
  rig: Rig,
  mode: Mode,
  given: Case,
  expected: Expectation | undefined,
): Promise<void> {
  return labelled(mode.name, async () => {
    for (const sql of given.setup ?? []) await client.query(sql);
    for (let runs = expected && /^[\s(]*(select|with)\b/i.test(given.sql) ? mode.earlierRuns : 0; runs; runs--) {
      await runOnWire(client, mode.protocol, given.sql, given.params).catch(() => {});
      await assertPitsClose(rig);
    }
    for (const relay of rig.relays) {
      relay.reset();
      relay.intercept = given.fault && faults[given.fault];
    }
    const outcome = await runOnWire(client, mode.protocol, given.sql, given.params).catch((error: Error) => error);
    await assertPitsClose(rig);
    assertOutcome(outcome, given, expected);
    const log = rig.relays.flatMap((relay) => relay.log);
    if (given.reads && mode.settings.length === 0) await assertReads(log, given.reads, rig.plain);
  });
}

function assertOutcome(outcome: Result | Error, given: Case, expected: Expectation | undefined): void {
  if (!(outcome instanceof Error)) {
    assert(!given.error, `Expected error ${given.error}, but got ${JSON.stringify(outcome.rows.slice(0, 5))}`);
    if (expected) assertAnswer(outcome, expected);
    assertHolds(outcome.rows.join('\n'), given.shows);
    return;
  }
  if (!(outcome instanceof pg.DatabaseError)) throw outcome;
  const report = [outcome.code, outcome.message, outcome.detail, outcome.hint].filter(Boolean).join(' | ');
  const allowed = given.error ?? given.orError;
  assert(
    allowed?.split('|').some((code) => outcome.code?.startsWith(code)),
    `Unexpected error ${report}`,
  );
  assertHolds(report, given.mentions);
}

function assertHolds(text: string, words: readonly string[] = []): void {
  for (const word of words) assert(text.includes(word), `"${word}" is not in ${text}`);
}

/** A point in time may be released just after the answer is sent, so this waits a while. */
async function assertPitsClose({ relays }: Rig): Promise<void> {
  for (const relay of relays) {
    await relay.idle();
    for (let waits = 0; relay.openPits.size > 0 && waits < 500; waits++) await sleep(10);
    const left = relay.openPits.size;
    relay.openPits.clear();
    assert.equal(left, 0, 'A point in time was left open');
  }
}

async function labelled(label: string, check: () => void | Promise<void>): Promise<void> {
  try {
    await check();
  } catch (error) {
    throw new Error(`[${label}] ${(error as Error).message}`);
  }
}
