import type { Arguments } from '../../catalog/functions.js';
import { badArgument } from '../../catalog/search.js';
import { listArgument } from './arguments.js';
import { combinations } from './combination.js';
import type { Fusion } from './fusion.js';
import { normalizations, reciprocalRanks, sum } from './normalization.js';

/** The arguments of a hybrid search that choose its fusion: those of OpenSearch's processors, with the same defaults. */

export const fusionDefaults = { normalization: 'min_max', combination: 'arithmetic_mean', rank_constant: 60 } as const;

const mostRankConstant = 10_000;
/** How far the weights' sum may be from 1: a hundredth, with room for rounding, so that three weights of 0.33 pass. */
const weightTolerance = 0.01 + 1e-9;

function choice<Name extends string>(
  args: Arguments,
  name: 'normalization' | 'combination',
  from: Record<Name, unknown>,
): Name {
  const chosen = args[name] ?? fusionDefaults[name];
  if (Object.hasOwn(from, chosen)) return chosen as Name;
  throw badArgument(
    `there is no ${name} ${JSON.stringify(chosen.slice(0, 100))}`,
    `Give one of ${Object.keys(from).join(', ')}.`,
  );
}

function weightsIn(args: Arguments, count: number): number[] {
  const weights = listArgument(args, 'weights', '{0.7,0.3}')?.map(Number);
  if (!weights) return Array.from({ length: count }, () => 1);
  const hint = 'Give each sub-query a weight from 0 to 1, so that they add up to 1.';
  if (weights.length !== count) throw badArgument(`there are ${weights.length} weights for ${count} sub-queries`, hint);
  const odd = weights.find((weight) => !(weight >= 0 && weight <= 1));
  if (odd !== undefined) throw badArgument(`the weight ${odd} is out of range`, hint);
  const total = sum(weights);
  if (Math.abs(total - 1) > weightTolerance)
    throw badArgument(`the weights add up to ${Number(total.toFixed(6))}`, hint);
  return weights;
}

export function fusionIn(args: Arguments, count: number): Fusion {
  const normalization = choice(args, 'normalization', normalizations);
  const combination = choice(args, 'combination', combinations);
  const rankConstant = Number(args.rank_constant ?? fusionDefaults.rank_constant);
  const common = { combine: combinations[combination], weights: weightsIn(args, count) };

  if (combination === 'rrf') {
    if (normalization !== fusionDefaults.normalization) {
      throw badArgument(`rrf goes by ranks, so ${normalization} would do nothing`, 'Leave out normalization.');
    }
    if (rankConstant < 1 || rankConstant > mostRankConstant) {
      throw badArgument(`a rank_constant of ${rankConstant} is out of range`, `Give 1 to ${mostRankConstant}.`);
    }
    return { ...common, normalize: reciprocalRanks(rankConstant) };
  }
  if (rankConstant !== fusionDefaults.rank_constant) {
    throw badArgument(`${combination} has no rank_constant`, "Leave it out, or add combination => 'rrf'.");
  }
  if (normalization === 'z_score' && combination !== 'arithmetic_mean') {
    throw badArgument(`z_score cannot be combined by ${combination}`, 'Use arithmetic_mean, or another normalization.');
  }
  return { ...common, normalize: normalizations[normalization] };
}
