import { type Random, times } from '../../sandbox/random.js';
import type { TableShape } from '../../sandbox/reference/shapes.js';
import { randomStatement } from './statements.js';
import { randomCopy, randomWrite } from './write-statements.js';

export interface Step {
  readonly sql: string;
  readonly params?: string[];
  /** False for a write without RETURNING. */
  readonly returns?: boolean;
}

/** Statements that each commit by themselves, or one transaction. */
export interface Episode {
  /** The value of `pgspan.atomic_writes`. */
  readonly atomic: boolean;
  readonly targets: readonly TableShape[];
  readonly steps: readonly Step[];
}

export const wholeTable = ({ schema, name }: TableShape): Step => ({ sql: `SELECT * FROM ${schema}.${name}` });

export function randomEpisode(random: Random, tables: readonly TableShape[]): Episode {
  const alone = random.chance(55);
  const targets = times(alone ? 1 : 2, () => random.pick(tables));
  const atomic = targets.every(({ schema }) => schema === 'dynamodb') && random.chance(80);
  if (!alone) return { atomic, targets, steps: transaction(random, tables, targets) };
  const [target] = targets;
  if (target.primaryKey.includes('_index') || random.chance(75))
    return { atomic, targets, steps: [randomWrite(random, tables, target)] };
  const [copy, removal] = randomCopy(random, tables, target);
  return { atomic: false, targets, steps: [copy, wholeTable(target), removal] };
}

function transaction(random: Random, tables: readonly TableShape[], targets: readonly TableShape[]): Step[] {
  const write = (): Step => randomWrite(random, tables, random.pick(targets));
  const read = (): Step => randomStatement(random, random.chance(70) ? targets : tables);
  const block = (depth: number): Step[] =>
    times(random.integer(1, 4), () => {
      if (depth > 0 && random.chance(25)) return savepoint(depth);
      return random.chance(55) ? [write(), read()] : [write()];
    }).flat();
  const savepoint = (depth: number): Step[] => {
    const name = `level${depth}`;
    const ending = random.pick([['ROLLBACK TO'], ['ROLLBACK TO', 'RELEASE'], ['RELEASE']]);
    return [
      { sql: `SAVEPOINT ${name}` },
      ...block(depth - 1),
      ...ending.map((command) => ({ sql: `${command} ${name}` })),
      read(),
    ];
  };
  return [{ sql: 'BEGIN' }, ...block(2), { sql: random.chance(80) ? 'COMMIT' : 'ROLLBACK' }];
}
