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

export function readNode(source: string): Node {
  const tokens = source.match(tokenPattern) ?? [];
  let place = 0;
  const next = (): string => {
    const token = tokens[place++];
    if (token === undefined) throw new Error('a plan ends too soon');
    return token;
  };
  const item = (token: string): Item => {
    if (token === '{') {
      const tag = next();
      const fields: Record<string, Item> = {};
      // Inherited fields come as `:scan.plan.qual`.
      for (let name = next(); name !== '}'; name = next())
        fields[name.slice(name.lastIndexOf('.') + 1 || 1)] = item(next());
      return { tag, fields };
    }
    if (token !== '(') return token === '<>' ? null : token;
    const items: Item[] = [];
    for (let member = next(); member !== ')'; member = next()) items.push(item(member));
    return items;
  };
  return item(next()) as Node;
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
