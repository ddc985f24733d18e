import { type Expression, has, withTrait } from '../../postgres/plan/expressions.js';
import { isKind, type PlanNode } from '../../postgres/plan/nodes.js';
import { constantValues } from '../../postgres/plan/values.js';
import { type Scan, scansUnder } from '../plan-tree.js';
import type { Rule } from '../rule.js';

/**
 * Finds the scans whose reads could be outdated by a SET between two fetches of a cursor or portal. Their conditions
 * are still pushed down with the values of now, but the reads are provisional: if one of the settings has changed when
 * Postgres comes to the end of such a feed, the rest of the table follows. A statement that may itself change a setting
 * needs no rule, as its tree does not trust settings at all.
 *
 * It precedes constant folding, which it may forbid to read settings.
 */
export const settingDependence: Rule = {
  name: 'setting dependence',
  apply({ tree }, { pauses }) {
    if (!pauses || !tree.trustsSettings) return undefined;
    const readers: Expression[] = [];
    const scans = new Set<Scan>();
    const visit = (node: PlanNode, runsFirst: boolean, isShown: boolean): void => {
      if (runsFirst && isBlocking(node)) return;
      const deciding = isShown ? node.expressions.filter((each) => !node.outputs.includes(each)) : node.expressions;
      readers.push(...withTrait(node.expressions, 'reads settings'));
      if (has(deciding, 'reads settings')) for (const scan of scansUnder(node)) scans.add(scan);
      const showsInput = isShown && node.conditions.length === 0 && isKind(node, 'append', 'limit', 'result', 'sort');
      for (const [place, input] of node.inputs.entries())
        visit(input, runsFirst && (place === 0 || input.kind === 'hash'), showsInput);
      for (const { root } of node.subqueries) visit(root, false, false);
    };
    visit(tree.root, pauses === 'between rows', true);
    if (readers.length === 0) return undefined;

    const settings = readers.flatMap(settingsReadBy);
    if (!settings.every((name) => name !== undefined)) return { tree: { ...tree, trustsSettings: false } };
    return { provisional: { scans, settings: [...new Set(settings)] } };
  },
};

/** The settings that Postgres's stable functions and casts read, other than by name. */
const implicitSettings = [
  'TimeZone',
  'timezone_abbreviations',
  'DateStyle',
  'IntervalStyle',
  'extra_float_digits',
  'bytea_output',
  'array_nulls',
  'default_text_search_config',
  'search_path',
  'quote_all_identifiers',
  'xmlbinary',
  'xmloption',
];

/** Undefined stands for a setting whose name is known only as the statement runs. */
function settingsReadBy({ functionName, args }: Expression): (string | undefined)[] {
  return functionName === 'current_setting' ? [constantValues(args[0])?.[0] ?? undefined] : implicitSettings;
}

/** Whether the node has read all of its input by the time it gives a row. */
function isBlocking(node: PlanNode): boolean {
  return isKind(node, 'sort', 'hash') || (node.kind === 'aggregate' && node.isBlocking);
}
