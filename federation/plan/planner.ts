import type { ReadChoice } from './choices.js';
import type { PlanTree } from './plan-tree.js';

/** An aggregate that the store has answered exactly. Its rows in the feed bear the tag. */
export interface AnsweredAggregate {
  readonly choice: ReadChoice & { readonly kind: 'aggregate' };
  readonly tag: string;
  readonly rows: number;
}

export interface ChosenReads {
  readonly tree: PlanTree;
  readonly choices: readonly ReadChoice[];
  /** Set if the tree is no longer the one that Postgres would make of the statement. */
  readonly isEdited: boolean;
  /** Chooses the remaining reads, once the stores have answered or declined the pushed aggregates. */
  replan(answered: readonly AnsweredAggregate[]): Promise<ChosenReads>;
}
