import { setImmediate } from 'node:timers/promises';

/**
 * Postgres's own text form of a plan (`nodeToString`), read into plain data and written back. Fields keep their order,
 * which is all that Postgres goes by when it reads them.
 */

export interface Node {
  readonly tag: string;
  readonly fields: Readonly<Record<string, Item>>;
  /** The typed view of an expression's node, once it has been asked for. A cached plan decodes each node only once. */
  view?: unknown;
}

/** The key under which a typed view holds its node. Code that cannot import it cannot see Postgres's format. */
export const raw = Symbol('raw');

export type Fields = Readonly<Record<string, Item | number | boolean>>;

/** A token with its escapes, a node, a list, or null for an absent pointer or an empty list. */
export type Item = string | Node | readonly Item[] | null;

const tokenPattern = /\d+ \[[-\d ]*\]|[(){}]|(?:\\[\s\S]|[^ \n\t(){}\\])+/g;

/** What takes a few milliseconds to read. */
const charactersPerTurn = 256 * 1024;

/** A node or a list whose end has yet to be read. */
interface Unfinished {
  readonly item: { tag: string; readonly fields: Record<string, Item> } | Item[];
  /** The name of the field whose value comes next. */
  field: string | undefined;
}

/** Builds a tree from its text, which may come in pieces that are cut between tokens. */
class NodeReader {
  private readonly top: Item[] = [];
  private readonly outer: Unfinished[] = [];
  private current: Unfinished = { item: this.top, field: undefined };

  read(text: string): this {
    for (const token of text.match(tokenPattern) ?? []) {
      const { current } = this;
      const { item } = current;
      if (token === '}' || token === ')') this.current = this.outer.pop() as Unfinished;
      else if (Array.isArray(item)) item.push(this.begin(token));
      else if (item.tag === '') item.tag = token;
      // Inherited fields come as `:scan.plan.qual`.
      else if (current.field === undefined) current.field = token.slice(token.lastIndexOf('.') + 1 || 1);
      else {
        item.fields[current.field] = this.begin(token);
        current.field = undefined;
      }
    }
    return this;
  }

  finish(): Node {
    if (this.outer.length > 0 || this.top.length === 0) throw new Error('a plan ends too soon');
    return this.top[0] as Node;
  }

  private begin(token: string): Item {
    if (token !== '{' && token !== '(') return token === '<>' ? null : token;
    this.outer.push(this.current);
    this.current = { item: token === '{' ? { tag: '', fields: {} } : [], field: undefined };
    return this.current.item;
  }
}

export function readNode(source: string): Node {
  return new NodeReader().read(source).finish();
}

/** Like `readNode`, but lets other connections run between the pieces of a long text. */
export async function readNodeInTurns(source: string, signal: AbortSignal): Promise<Node> {
  if (source.length <= charactersPerTurn) return readNode(source);
  const reader = new NodeReader();
  for (let start = 0; start < source.length; ) {
    // A brace within a token has a backslash before it, so one after a space begins a node.
    const end = source.indexOf(' {', start + charactersPerTurn) + 1 || source.length;
    reader.read(source.slice(start, end));
    start = end;
    await setImmediate();
    signal.throwIfAborted();
  }
  return reader.finish();
}

export function writeNode(item: Item): string {
  if (item === null) return '<>';
  if (typeof item === 'string') return item;
  if (!isNode(item)) return `(${item.map(writeNode).join(' ')})`;
  let written = `{${item.tag}`;
  for (const name in item.fields) written += ` :${name} ${writeNode(item.fields[name] ?? null)}`;
  return `${written}}`;
}

export function isNode(item: Item | undefined): item is Node {
  return typeof item === 'object' && item !== null && 'tag' in item;
}

export function makeNode(tag: string, fields: Fields): Node {
  const spelled = (value: Item | number | boolean): Item => {
    if (typeof value !== 'object') return String(value);
    return Array.isArray(value) && value.length === 0 ? null : value;
  };
  const items: Record<string, Item> = {};
  for (const name in fields) items[name] = spelled(fields[name] as Item);
  return { tag, fields: items };
}

export function withFields(node: Node, changes: Fields): Node {
  return { tag: node.tag, fields: { ...node.fields, ...makeNode(node.tag, changes).fields } };
}

export function numberOf(node: Node, name: string): number {
  return Number(node.fields[name]);
}

export function flagOf(node: Node, name: string): boolean {
  return node.fields[name] === 'true';
}

export function nodeOf(node: Node, name: string): Node | undefined {
  const item = node.fields[name];
  return isNode(item) ? item : undefined;
}

export function listOf(node: Node, name: string): readonly Item[] {
  const item = node.fields[name];
  return Array.isArray(item) ? item : [];
}

export function nodesOf(node: Node, name: string): Node[] {
  return listOf(node, name).filter(isNode);
}

/** The members of an array, a set `(b 1 2)` or a list of numbers `(i 1 2)`. */
export function numbersOf(node: Node, name: string): number[] {
  return listOf(node, name).map(Number).filter(Number.isFinite);
}

export function isPlanNode(item: Item | undefined): item is Node {
  return isNode(item) && 'plan_node_id' in item.fields;
}

/** Whether a field of a plan node holds its inputs. An aggregate's chain describes grouping sets in nodes that never run. */
export function holdsInputs(name: string, item: Item | undefined): boolean {
  return name !== 'chain' && isPlanNode(Array.isArray(item) ? item[0] : item);
}

/** The outermost nodes in an item. */
export function nodesIn(item: Item | undefined, found: Node[] = []): Node[] {
  if (isNode(item)) found.push(item);
  else if (Array.isArray(item)) for (const member of item) nodesIn(member, found);
  return found;
}

/** Every node in an item that passes the test, outermost first. */
export function findNodes(item: Item | undefined, test: (node: Node) => boolean): Node[] {
  return nodesIn(item).flatMap((node) => [
    ...(test(node) ? [node] : []),
    ...findNodes(Object.values(node.fields), test),
  ]);
}

export function findTagged(item: Item | undefined, ...tags: string[]): Node[] {
  return findNodes(item, (node) => tags.includes(node.tag));
}

export function contains(item: Item | undefined, ...tags: string[]): boolean {
  return findTagged(item, ...tags).length > 0;
}

/** Replaces each node that `replace` answers for. Replacements are not searched, and what is unchanged is not copied. */
export function replaceNodes<T extends Item>(item: T, replace: (node: Node) => Node | undefined): T {
  const visit = (part: Item): Item => {
    if (typeof part !== 'object' || part === null) return part;
    if (!isNode(part)) {
      const members = part.map(visit);
      return members.every((member, at) => member === part[at]) ? part : members;
    }
    const replacement = replace(part);
    if (replacement) return replacement;
    let fields: Record<string, Item> | undefined;
    for (const name in part.fields) {
      const visited = visit(part.fields[name] ?? null);
      if (visited === part.fields[name]) continue;
      fields ??= { ...part.fields };
      fields[name] = visited;
    }
    return fields ? { tag: part.tag, fields } : part;
  };
  return visit(item) as T;
}
