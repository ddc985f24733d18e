import { type DynamoDBClient, PutItemCommand, ScanCommand } from '@aws-sdk/client-dynamodb';
import { dropDynamo, loadDynamo } from '../../sandbox/dynamodb/load-dynamodb.js';
import { loadOpenSearch, send } from '../../sandbox/opensearch/load-opensearch.js';
import { type Random, times } from '../../sandbox/random.js';

/** Three tables with the same columns, and the things that happen to them. */

export interface Row {
  readonly id: string;
  /** Unique in its table, and given to another id whenever the table is filled anew. */
  readonly n: number;
  readonly tag: string;
}

export interface Event {
  readonly name: string;
  /** A table is missing between the two steps of an event that has two. */
  readonly steps: readonly (() => Promise<void>)[];
  /** What it does to the table's rows. */
  effect(rows: readonly Row[]): Row[];
}

export interface ChangingTable {
  /** With its schema. */
  readonly name: string;
  /** The column that holds `Row.id`. */
  readonly id: string;
  create(): Promise<void>;
  /** Asks the store itself. */
  rows(): Promise<Row[]>;
  event(): Event;
}

export const tags = ['ash', 'Ash', 'oak', 'yew', 'birch', 'silver birch'];
export const mostRows = 40;

/** Ids repeat if `twins` is set. */
function randomRows(random: Random, twins = false): Row[] {
  const count = random.integer(mostRows / 2, mostRows);
  const shift = random.integer(0, count);
  return times(count, (at) => ({ id: `r${twins ? at >> 1 : at}`, n: (at + shift) % count, tag: random.pick(tags) }));
}

let lastNumber = mostRows;

/** A further row for an id that every table has. */
function twin(random: Random): Row {
  return { id: `r${random.integer(0, 9)}`, n: ++lastNumber, tag: random.pick(tags) };
}

function newcomer(random: Random): Row {
  return { ...twin(random), id: `r${lastNumber}` };
}

function adding(name: string, row: Row, step: () => Promise<unknown>): Event {
  return { name, steps: [async () => void (await step())], effect: (rows) => [...rows, row] };
}

export function dynamoTable(random: Random, client: DynamoDBClient): ChangingTable {
  const TableName = 'items';
  const byTag = (projection?: string[]) => ({ byTag: { key: { tag: 'S' as const }, projection } });
  const make = (key, items) =>
    loadDynamo(client, { items: { key, items, indexes: random.pick([undefined, byTag(), byTag([])]) } });
  const remade = (): Event => {
    const key = random.pick<object>([{ id: 'S' }, { id: 'S' }, { id: 'S', n: 'N' }, { n: 'N' }]);
    const rows = randomRows(random, 'n' in key);
    const steps = [() => dropDynamo(client, TableName), () => make(key, rows)];
    return { name: `made again with the key ${Object.keys(key)}`, steps, effect: () => rows };
  };
  const grown = (): Event => {
    const row = newcomer(random);
    const note = random.pick([{ N: '1' }, { S: 'one' }, { BOOL: true }]);
    const Item = { id: { S: row.id }, n: { N: String(row.n) }, tag: { S: row.tag }, note };
    return adding('an attribute appears', row, () => client.send(new PutItemCommand({ TableName, Item })));
  };
  return {
    name: 'dynamodb.items',
    id: 'id',
    create: () => make({ id: 'S' }, randomRows(random)),
    async rows() {
      const { Items = [] } = await client.send(new ScanCommand({ TableName }));
      return Items.map(({ id, n, tag }) => ({ id: String(id.S), n: Number(n.N), tag: String(tag.S) }));
    },
    event: () => random.pick([remade, remade, grown])(),
  };
}

const tagMappings = [
  { type: 'keyword' },
  { type: 'keyword' },
  { type: 'keyword', ignore_above: 3 },
  { type: 'keyword', normalizer: 'lowercase' },
  { type: 'text' },
  { type: 'text', fields: { keyword: { type: 'keyword', ignore_above: 256 } } },
];

/** The indexes whose names start with `prefix`. */
class Indexes {
  constructor(
    private readonly random: Random,
    private readonly url: string,
    readonly prefix: string,
  ) {}

  async make(name: string, rows: readonly Row[]): Promise<void> {
    const { random } = this;
    const fields = { n: random.pick(['long', 'long', 'long', 'integer', 'double']), tag: random.pick(tagMappings) };
    const documents = rows.map(({ id, ...rest }) => ({ _id: id, ...rest }));
    const settings = { number_of_shards: random.integer(1, 3) };
    await loadOpenSearch(this.url, this.prefix, { [name]: { fields, settings, documents } });
  }

  async send(method: string, path: string, body?: object): Promise<string> {
    return send(method, `${this.url}/${path}`, body);
  }

  async rows(name: string): Promise<Row[]> {
    await this.send('POST', `${this.prefix}${name}/_refresh`);
    const { hits } = JSON.parse(await this.send('POST', `${this.prefix}${name}/_search`, { size: 1000 }));
    return hits.hits.map(({ _id: id, _source: { n, tag } }) => ({ id, n, tag }));
  }
}

export function searchIndex(random: Random, url: string, prefix: string): ChangingTable {
  const indexes = new Indexes(random, url, prefix);
  const index = `${prefix}docs`;
  const put = ({ id, ...source }: Row, more: object, query = '') =>
    indexes.send('PUT', `${index}/_create/${id}?refresh=true${query}`, { ...source, ...more });
  const remade = (): Event => {
    const rows = randomRows(random);
    const steps = [async () => void (await indexes.send('DELETE', index)), () => indexes.make('docs', rows)];
    return { name: 'made again', steps, effect: () => rows };
  };
  const grown = (): Event => {
    const row = newcomer(random);
    return adding('a field appears', row, () => put(row, { [`note${row.n}`]: random.pick([1, 'one', true]) }));
  };
  /** The id is taken in its own shard, so the first routing that is accepted leads to another, if there is one. */
  const routed = (): Event => {
    const row = twin(random);
    let isAdded = false;
    const step = async (): Promise<void> => {
      for (let routing = 0; routing < 8 && !isAdded; routing++)
        isAdded = await put(row, {}, `&routing=${routing}`).then(Boolean, () => false);
    };
    return { name: 'custom routing begins', steps: [step], effect: (rows) => [...rows, ...(isAdded ? [row] : [])] };
  };
  return {
    name: 'opensearch.docs',
    id: '_id',
    create: () => indexes.make('docs', randomRows(random)),
    rows: () => indexes.rows('docs'),
    event: () => random.pick([remade, remade, grown, routed])(),
  };
}

export function searchAlias(random: Random, url: string, prefix: string): ChangingTable {
  const indexes = new Indexes(random, url, prefix);
  const alias = `${prefix}latest`;
  let made = 0;
  let members: { readonly index: string; readonly numbers: readonly number[] }[] = [];
  /** Makes an index, and in one action adds it to the alias and takes `leaving` out. */
  const swap = async (rows: readonly Row[], leaving: typeof members, removal: 'remove' | 'remove_index') => {
    const name = `generation${++made}`;
    await indexes.make(name, rows);
    const removals = leaving.map(({ index }) => ({ [removal]: { index, ...(removal === 'remove' && { alias }) } }));
    await indexes.send('POST', '_aliases', { actions: [{ add: { index: prefix + name, alias } }, ...removals] });
    members = [
      ...members.filter((each) => !leaving.includes(each)),
      { index: prefix + name, numbers: rows.map(({ n }) => n) },
    ];
  };
  const moved = (): Event => {
    const [rows, removal] = [randomRows(random), random.pick(['remove', 'remove_index'] as const)];
    return { name: `moved (${removal})`, steps: [() => swap(rows, members, removal)], effect: () => rows };
  };
  const rolledOver = (): Event => {
    const row = twin(random);
    return adding('rolled over', row, () => swap([row], [], 'remove'));
  };
  const expired = (): Event => {
    const [oldest, ...rest] = members;
    if (rest.length === 0) return rolledOver();
    const step = async (): Promise<void> => {
      await indexes.send('DELETE', oldest.index);
      members = rest;
    };
    const effect = (rows) => rows.filter(({ n }) => !oldest.numbers.includes(n));
    return { name: 'its oldest index is deleted', steps: [step], effect };
  };
  return {
    name: 'opensearch.latest',
    id: '_id',
    create: () => swap(randomRows(random), [], 'remove'),
    rows: () => indexes.rows('latest'),
    event: () => random.pick([moved, moved, rolledOver, expired])(),
  };
}
