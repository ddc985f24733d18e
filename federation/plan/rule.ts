import type { Slice } from '../../catalog/read.js';
import type { Table } from '../../catalog/table.js';
import type { Expression } from '../postgres/plan/expressions.js';
import type { Plan } from '../postgres/plan/statement.js';
import type { BindJoin, PushedAggregate, PushedLimit, ReadChoice, Reference } from './choices.js';
import type { FoldedValues } from './folded-values.js';
import type { ExtraReading } from './json/members.js';
import type { PlanTree, Scan, StoreTable } from './plan-tree.js';
import { isFunctionTable } from './table-functions.js';

/** What a rule is, and what it works on. */

/** What is known of a statement besides its plan. No rule changes it. */
export interface Facts {
  readonly settings: {
    readonly pushdown: boolean;
    readonly consistentRead: boolean;
    readonly timeZone: string;
    readonly printsCanonically: boolean;
  };
  /** The columns that the statement's role may read. */
  readableColumns(table: Table): readonly string[];
  /** The table that the statement changes. */
  readonly target?: StoreTable | undefined;
  /** Set if Postgres will plan the statement anew on staged rows, so that no read may rely on the plan at hand. */
  readonly isPlannedAnew?: boolean | undefined;
  /** Where the client can put other statements in between: a cursor's first FETCH too, or only a portal's later rows. */
  readonly pauses?: 'before any row' | 'between rows' | undefined;
  /** `skip` is for a cached plan, which has passed the JSON checks. `always` is for a write that reads `_extra`. */
  readonly jsonChecks?: 'skip' | 'always' | undefined;
}

/** An aggregate that the store has answered exactly. Its rows in the feed bear the tag. */
export interface AnsweredAggregate {
  readonly choice: ReadChoice & { readonly kind: 'aggregate' };
  readonly tag: string;
  readonly rows: number;
}

/** What the rules have found so far. */
export interface Planning {
  readonly tree: PlanTree;
  /** Set if the tree is no longer the one that Postgres would make of the statement. */
  readonly isEdited: boolean;
  /** Set in the second round of planning, which follows the stores' answers to pushed aggregates. */
  readonly answered: readonly AnsweredAggregate[] | undefined;
  /** By device. */
  readonly slices: ReadonlyMap<number, Slice>;
  /** The scans whose reads hold only while these settings keep their values. */
  readonly provisional: { readonly scans: ReadonlySet<Scan>; readonly settings: readonly string[] } | undefined;
  readonly values: FoldedValues;
  /** What the statement does with `_extra`, if it uses JSON. */
  readonly extra: ExtraReading | undefined;
  /** Grouped by table. */
  readonly references: readonly (readonly Reference[])[];
  readonly joins: readonly BindJoin[];
  readonly limits: readonly PushedLimit[];
  readonly aggregates: readonly PushedAggregate[];
  /** How many records match a scan's conditions, where the store was asked. */
  readonly counts: ReadonlyMap<Scan, number>;
  /** One for each reference, after those that supply its keys. */
  readonly choices: readonly ReadChoice[];
}

/** What only Postgres or a store can tell. The answer is added to `Planning.values` or `Planning.counts`. */
export type Question =
  | { readonly kind: 'values'; readonly expressions: readonly Expression[] }
  | { readonly kind: 'counts'; readonly references: readonly Reference[] };

/** A step in choosing a statement's reads. Both of its functions are pure. */
export interface Rule {
  readonly name: string;
  /** What must be answered before it, and the rules after it, can be applied. */
  ask?(planning: Planning, facts: Facts): Question | undefined;
  /** Gives what it has found, or undefined for nothing. */
  apply?(planning: Planning, facts: Facts): Partial<Planning> | undefined;
}

/** A change to a plan on its way to Postgres. `Wanted` has the one member that asks for it. */
export interface PlanEdit<Wanted> {
  readonly name: string;
  /** Undefined if it is not wanted, or changes nothing. */
  apply(plan: Plan, wanted: Partial<Wanted>): Plan | undefined;
}

/** With pushdown off, every table is read whole. A table function has no whole to read. */
export function isPushedTo(table: StoreTable, { settings }: Facts): boolean {
  return settings.pushdown || isFunctionTable(table);
}
