import {
  call,
  castThroughText,
  innerInput,
  integerConstant,
  outerInput,
  targetEntry,
  textConstant,
  typeIdOf,
  variable,
} from './expressions.js';
import {
  contains,
  findNodes,
  findTagged,
  type Item,
  isNode,
  listOf,
  makeNode,
  type Node,
  nodeOf,
  nodesOf,
  numberOf,
  numbersOf,
  replaceNodes,
  withFields,
} from './nodes.js';
import { wholeRowMember } from './permissions.js';
import { planNode } from './plan-nodes.js';
import { choice, logical, nullOf, nullTest } from './terms.js';
import { defaultCollation, typeIds } from './types.js';

/**
 * Makes a plan fail where it needs a value that does not fit its column, and nowhere else. A feed gives such a value as
 * NULL, with a mark in the row's filler column. A step that only hands the value on hands the mark on beside it, and an
 * expression that uses the value first casts the mark to an integer. That fails, with a message that quotes the mark.
 *
 * A check is put off only where that is known to be safe. A step of any other kind gets its input checked beforehand,
 * and a column that any other field of a step refers to is checked before it reaches that step.
 */

/** The columns of a feed that may have misfits. Columns count from one. */
export interface SuspectColumns {
  readonly feedOid: number;
  readonly filler: number;
  readonly columns: readonly number[];
}

export const markSeparator = '|';
/** Starts the mark of a value that is surely not NULL, so that the part before the tilde casts to an integer. */
const present = '1~';

/** What a misfit adds to its row's filler. The token starts with a letter, and has no separator or tilde. */
export function misfitMark(column: number, token: string, mayBeNull: boolean): string {
  return `${markSeparator}${column}:${mayBeNull ? '' : present}${token}`;
}

const functionIds = { splitPart: 2088, textEquals: 67, trimStart: 875, countValues: 2147 } as const;
const textEqualsOperator = 98;

/** Steps that give their input's rows as they are, and so can evaluate nothing. */
const passing = /^(?:SORT|INCREMENTALSORT|APPEND|MERGEAPPEND|LIMIT|MATERIAL|HASH|UNIQUE|MEMOIZE)$/;
/** Steps that work out each output from an expression. */
const projecting = /SCAN$|^(?:RESULT|PROJECTSET|NESTLOOP|MERGEJOIN|HASHJOIN|AGG|GROUP|WINDOWAGG)$/;
/** The scans of a feed, or of its staged copy. */
const tableScan = /^(?:FOREIGN|SEQ|INDEX|BITMAPHEAP)SCAN$/;
const grouping = /^(?:AGG|GROUP)$/;
const evaluatedFields = ['targetlist', 'qual', 'joinqual'];
/** Any other list of numbers in a step is taken for columns that it sorts, groups or compares by. */
const listsNoColumns = /(?:operators|collations|families|params?|paramids|relids)$/i;
/** An expression made of these alone needs all its variables for every row. */
const plainTags = new Set(['VAR', 'CONST', 'PARAM', 'FUNCEXPR', 'OPEXPR', 'RELABELTYPE', 'COERCEVIAIO']);

/** Gives the expression for a variable's mark, which is NULL where the value fits, or undefined if it always does. */
type Marks = (variable: Node) => Node | undefined;

export function withMisfitChecks(statement: Node, suspects: readonly SuspectColumns[]): Node {
  const checker = new Checker(statement, suspects);
  const subplans = listOf(statement, 'subplans').map((root, at) =>
    isNode(root) ? checker.checked(root, checker.deferredInCte(at + 1)) : null,
  );
  return withFields(statement, { planTree: checker.checked(nodeOf(statement, 'planTree') as Node, []), subplans });
}

/** The start of the filler, before any mark. */
export function beforeMarks(filler: Node): Node {
  return splitPart(filler, markSeparator, 1);
}

class Checker {
  private readonly known = new Map<Node, readonly number[]>();
  private readonly cteScans: readonly Node[];
  /** False if a whole row can only be the copy that a write keeps of a row that it joins to, and never looks at. */
  private readonly readsWholeRows: boolean;

  constructor(
    private readonly statement: Node,
    private readonly suspects: readonly SuspectColumns[],
  ) {
    this.cteScans = findTagged(statement, 'CTESCAN');
    this.readsWholeRows =
      nodesOf(statement, 'rowMarks').length === 0 ||
      nodesOf(statement, 'permInfos').some((entry) => numbersOf(entry, 'selectedCols').includes(wholeRowMember));
  }

  /** The outputs of a subplan whose marks are kept with its rows. None, unless it is a CTE. */
  deferredInCte(planId: number): readonly number[] {
    const root = listOf(this.statement, 'subplans')[planId - 1];
    const scans = this.cteScans.filter((scan) => numberOf(scan, 'ctePlanId') === planId);
    const takesWholeRows = findTagged(scans, 'VAR').some((used) => numberOf(used, 'varattno') === 0);
    return isNode(root) && scans.length > 0 && !takesWholeRows ? this.deferrable(root) : [];
  }

  /** The step with its checks. The `deferred` outputs are left unchecked, and their marks follow its own outputs. */
  checked(node: Node, deferred: readonly number[]): Node {
    if (projecting.test(node.tag)) return this.evaluating(node, deferred);
    const deferrable = this.deferrable(node);
    const dropsRows = node.tag === 'LIMIT' || node.tag === 'UNIQUE';
    const fits = deferred.every((column) => deferrable.includes(column));
    if (!fits || (dropsRows && deferred.length < deferrable.length)) return this.evaluating(resultOver(node), deferred);

    const entries = nodesOf(node, 'targetlist');
    const marks = deferred.map((_, at) => variable(outerInput, entries.length + at + 1, typeIds.text));
    const inputs = withInputs(node, (input) => this.checked(input, deferred));
    return withFields(inputs, { targetlist: appended(entries, marks) });
  }

  /** The outputs that may be misfits, and that the step itself has no need of. */
  private deferrable(node: Node): readonly number[] {
    const columns = this.known.get(node) ?? this.findDeferrable(node);
    this.known.set(node, columns);
    return columns;
  }

  private findDeferrable(node: Node): number[] {
    if (!projecting.test(node.tag))
      return [...new Set(inputsOf(node).flatMap(({ input, varno }) => this.deferredBy(node, input, varno)))];
    if (grouping.test(node.tag)) return [];
    const marks = this.marksIn(node);
    return nodesOf(node, 'targetlist')
      .filter((entry) => isPlain(expressionOf(entry)) && marksOf(expressionOf(entry), marks).length > 0)
      .map((entry) => numberOf(entry, 'resno'));
  }

  /** Those of an input's deferrable outputs that are not the step's keys for sorting, grouping or joining. */
  private deferredBy(node: Node, input: Node, varno: number): number[] {
    const isKnown = (passing.test(node.tag) || projecting.test(node.tag)) && !Number.isNaN(varno);
    const deferrable = isKnown ? this.deferrable(input) : [];
    if (deferrable.length === 0) return [];
    const keys = [node, ...nodesOf(node, 'chain')].flatMap((each) =>
      Object.keys(each.fields).flatMap((name) => (listsNoColumns.test(name) ? [] : numbersOf(each, name))),
    );
    for (const [name, item] of Object.entries(node.fields)) {
      for (const used of holdsSteps(item) ? [] : findTagged(item, 'VAR')) {
        const column = numberOf(used, 'varattno');
        if (numberOf(used, 'varno') !== varno) continue;
        if (column === 0) return [];
        if (!evaluatedFields.includes(name)) keys.push(column);
      }
    }
    return deferrable.filter((column) => !keys.includes(column));
  }

  private feedOf(node: Node): SuspectColumns | undefined {
    const relation = tableScan.test(node.tag) && nodesOf(this.statement, 'rtable')[numberOf(node, 'scanrelid') - 1];
    return relation ? this.suspects.find(({ feedOid }) => feedOid === numberOf(relation, 'relid')) : undefined;
  }

  private marksIn(node: Node): Marks {
    const scanned = numberOf(node, 'scanrelid');
    const feed = this.feedOf(node);
    const inputs = inputsOf(node).map((each) => ({ ...each, deferred: this.deferredBy(node, each.input, each.varno) }));
    if (node.tag === 'CTESCAN') {
      const planId = numberOf(node, 'ctePlanId');
      const input = listOf(this.statement, 'subplans')[planId - 1] as Node;
      inputs.push({ input, varno: scanned, deferred: [...this.deferredInCte(planId)] });
    }
    return (used) => {
      const [varno, column] = [numberOf(used, 'varno'), numberOf(used, 'varattno')];
      if (feed && varno === scanned) {
        const filler = variable(scanned, feed.filler, typeIds.text);
        if (column === 0) return this.readsWholeRows ? textAfter(filler, markSeparator) : undefined;
        if (!feed.columns.includes(column)) return undefined;
        return onlyIf(nullTest(used, 'null'), textAfter(filler, `${markSeparator}${column}:`));
      }
      const from = inputs.find((each) => each.varno === varno);
      const place = from?.deferred.indexOf(column) ?? -1;
      if (!from || place < 0) return undefined;
      return variable(varno, listOf(from.input, 'targetlist').length + place + 1, typeIds.text);
    };
  }

  private evaluating(node: Node, deferred: readonly number[]): Node {
    const marks = this.marksIn(node);
    const entries = nodesOf(node, 'targetlist');
    const feed = this.feedOf(node);
    const neededInEveryRow: Node[] = [];
    const outputs = entries.map((entry): Partial<Deferred> => {
      const expression = expressionOf(entry);
      const column = numberOf(entry, 'resno');
      if (deferred.includes(column) && this.deferrable(node).includes(column)) return deferring(expression, marks);
      if (!feed || !isPlain(expression)) return { value: withChecks(expression, marks) };
      neededInEveryRow.push(...marksOf(expression, marks));
      return { value: expression };
    });
    const targetlist = appended(
      entries.map((entry, at) => withFields(entry, { expr: outputs[at]?.value ?? null })),
      deferred.map((column) => outputs[column - 1]?.mark ?? nullOf(typeIds.text)),
    );
    const inputs = withInputs(node, (input, varno) => this.checked(input, this.deferredBy(node, input, varno)));
    const qual = checkedConditions(nodesOf(node, 'qual'), marks);
    const join = 'joinqual' in node.fields && { joinqual: checkedConditions(nodesOf(node, 'joinqual'), marks) };
    if (!feed) return withFields(inputs, { targetlist, qual, ...join });
    const filler = variable(numberOf(node, 'scanrelid'), feed.filler, typeIds.text);
    if (neededInEveryRow.length > 0) qual.push(rowCheck(filler, neededInEveryRow));
    // file_fdw would parse only the columns that the statement names, and not the filler.
    return withFields(inputs, { targetlist, qual, ...(node.tag === 'FOREIGNSCAN' && { fdw_private: null }) });
  }
}

/** A scan's last condition: it fails if one of the marks is set. A row without misfits costs one comparison. */
function rowCheck(filler: Node, marks: readonly Node[]): Node {
  const isEmpty = call(functionIds.textEquals, typeIds.boolean, [filler, textConstant('')], defaultCollation);
  return logical('or', [isEmpty, nullTest(castThroughText(coalesce(marks), typeIds.integer), 'null')]);
}

/** The number by which a step's variables name the input in this field, or NaN if that is not known. */
function varnoOf(node: Node, field: string): number {
  if (field === 'subplan') return numberOf(node, 'scanrelid');
  if (field === 'righttree') return innerInput;
  return ['lefttree', 'appendplans', 'mergeplans'].includes(field) ? outerInput : Number.NaN;
}

function holdsSteps(item: Item | undefined): boolean {
  const first = Array.isArray(item) ? item[0] : item;
  return isNode(first) && 'plan_node_id' in first.fields;
}

/** The chain of an aggregate describes its further grouping sets in steps that never run. */
function inputFields({ fields }: Node): string[] {
  return Object.keys(fields).filter((name) => name !== 'chain' && holdsSteps(fields[name]));
}

function inputsOf(node: Node): { readonly input: Node; readonly varno: number }[] {
  return inputFields(node).flatMap((field) =>
    [node.fields[field]]
      .flat()
      .filter(isNode)
      .map((input) => ({ input, varno: varnoOf(node, field) })),
  );
}

function withInputs(node: Node, edit: (input: Node, varno: number) => Node): Node {
  const edited = inputFields(node).map((field) => [
    field,
    replaceNodes(node.fields[field] ?? null, (input) => edit(input, varnoOf(node, field))),
  ]);
  return withFields(node, Object.fromEntries(edited));
}

/** A step that can evaluate, and gives the rows of one that cannot. */
function resultOver(node: Node): Node {
  const targetlist = nodesOf(node, 'targetlist').map((entry, at) => {
    const output = expressionOf(entry);
    if (output.tag === 'CONST') return entry;
    const own = output.tag === 'VAR' ? output : variable(outerInput, at + 1, typeIdOf(output));
    return withFields(entry, { expr: withFields(own, { varno: outerInput, varattno: at + 1 }) });
  });
  const { extParam = null, allParam = null } = node.fields;
  const common = { targetlist, extParam, allParam, plan_rows: numberOf(node, 'plan_rows'), lefttree: node };
  return planNode('RESULT', common, { result_type: 0, resconstantqual: null, relids: ['b'] });
}

function expressionOf(entry: Node): Node {
  return nodeOf(entry, 'expr') as Node;
}

function appended(entries: readonly Node[], expressions: readonly Node[]): Node[] {
  return [...entries, ...expressions.map((expression, at) => targetEntry(expression, entries.length + at + 1))];
}

function isPlain(expression: Node): boolean {
  const isOther = ({ tag, fields }: Node): boolean =>
    !plainTags.has(tag) || fields.funcretset === 'true' || fields.opretset === 'true' || fields.varattno === '0';
  return findNodes(expression, isOther).length === 0;
}

function marksOf(item: Item, marks: Marks): Node[] {
  return findTagged(item, 'VAR').flatMap((used) => marks(used) ?? []);
}

interface Deferred {
  readonly value: Node;
  readonly mark: Node;
}

/** What is computed from a misfit is a misfit too, though it might have been NULL. */
function deferring(expression: Node, marks: Marks): Deferred {
  const mark = coalesce(marksOf(expression, marks));
  if (expression.tag === 'VAR') return { value: expression, mark };
  return {
    value: onlyIf(nullTest(mark, 'null'), expression),
    mark: call(functionIds.trimStart, typeIds.text, [mark, textConstant(present)], defaultCollation),
  };
}

/** A condition that needs a misfit waits until the row has passed all others. */
function checkedConditions(conditions: readonly Node[], marks: Marks): Node[] {
  // Outside an aggregate, HAVING has no row whose mark it could test.
  if (conditions.length === 1 || contains(conditions, 'AGGREF', 'WINDOWFUNC'))
    return conditions.map((condition) => withChecks(condition, marks));
  const postponed: Node[] = [];
  const first = conditions.map((condition) => {
    const checked = withChecks(condition, marks);
    const used = marksOf(condition, marks);
    if (used.length === 0) return checked;
    postponed.push(logical('or', [nullTest(coalesce(used), 'null'), checked]));
    return logical('or', [nullTest(coalesce(used), 'not null'), checked]);
  });
  return [...first, ...postponed];
}

function withChecks(expression: Node, marks: Marks): Node {
  /** NULL just where the value is. */
  const presence = (used: Node | undefined): Node | undefined => {
    const mark = used?.tag === 'VAR' && used.fields.varattno !== '0' && marks(used);
    if (!mark) return undefined;
    const ifMarked = castThroughText(splitPart(mark, '~', 1), typeIds.integer);
    return choice([[nullTest(used, 'not null'), integerConstant('integer', 1)]], ifMarked);
  };
  return replaceNodes(expression, (node) => {
    if (node.tag === 'NULLTEST') {
      const arg = presence(nodeOf(node, 'arg'));
      return arg && withFields(node, { arg });
    }
    if (numberOf(node, 'aggfnoid') === functionIds.countValues && !node.fields.aggdistinct && !node.fields.aggorder) {
      const [entry] = nodesOf(node, 'args');
      const expr = entry && presence(expressionOf(entry));
      const filter = nodeOf(node, 'aggfilter');
      const aggfilter = filter ? withChecks(filter, marks) : null;
      return expr && withFields(node, { args: [withFields(entry, { expr })], aggfilter });
    }
    const mark = node.tag === 'VAR' && marks(node);
    if (!mark) return undefined;
    const failure = castThroughText(mark, typeIds.integer);
    if (node.fields.varattno === '0') return onlyIf(nullTest(failure, 'null'), node);
    return makeNode('RELABELTYPE', {
      arg: coalesce([node, castThroughText(failure, typeIdOf(node))]),
      resulttype: typeIdOf(node),
      resulttypmod: numberOf(node, 'vartypmod'),
      resultcollid: numberOf(node, 'varcollid'),
      relabelformat: 2,
      location: -1,
    });
  });
}

function onlyIf(condition: Node, value: Node): Node {
  return choice([[condition, value]], nullOf(typeIdOf(value)));
}

function coalesce(args: readonly Node[]): Node {
  const [first] = args as [Node];
  if (args.length === 1) return first;
  return makeNode('COALESCEEXPR', { coalescetype: typeIdOf(first), coalescecollid: 0, args, location: -1 });
}

function splitPart(text: Node, separator: string, part: number): Node {
  const args = [text, textConstant(separator), integerConstant('integer', part)];
  return call(functionIds.splitPart, typeIds.text, args, defaultCollation);
}

/** NULL if the text does not hold the separator. */
function textAfter(text: Node, separator: string): Node {
  return makeNode('NULLIFEXPR', {
    opno: textEqualsOperator,
    opfuncid: functionIds.textEquals,
    opresulttype: typeIds.text,
    opretset: false,
    opcollid: defaultCollation,
    inputcollid: defaultCollation,
    args: [splitPart(text, separator, 2), textConstant('')],
    location: -1,
  });
}
