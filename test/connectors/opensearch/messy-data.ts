import fc from 'fast-check';
import type { Field, Predicate } from '../../../catalog/predicate.js';
import type { Column } from '../../../catalog/table.js';

/** Mappings for one field, and values for it as JSON text. The tidy ones let the index answer by itself. */
interface Flavour {
  readonly mappings: readonly object[];
  readonly tidy: readonly string[];
  readonly messy: readonly string[];
}

const words = ['a', 'A', 'ab', 'b', '', 'é', '～', '😀', 'a*', 'a%b', '10', '9'];
const longWords = ['abababab', '😀😀😀'];
const quoted = (texts: string[]) => texts.map((text) => JSON.stringify(text));

const flavours: Record<string, Flavour> = {
  k: {
    mappings: [
      { type: 'keyword' },
      { type: 'keyword', ignore_above: 5 },
      { type: 'text', fields: { keyword: { type: 'keyword', ignore_above: 5 } } },
      { type: 'text', fields: { keyword: { type: 'keyword', ignore_above: 256 } } },
      { type: 'keyword', normalizer: 'lowercase' },
      { type: 'keyword', null_value: 'a' },
      { type: 'keyword', index: false },
      { type: 'keyword', doc_values: false },
      { type: 'text' },
    ],
    tidy: quoted(words),
    messy: [...quoted(longWords), '1.50', '10', 'true', '1e1'],
  },
  n: {
    mappings: [
      { type: 'long' },
      { type: 'integer' },
      { type: 'byte' },
      { type: 'long', null_value: 5 },
      { type: 'integer', ignore_malformed: true },
    ],
    tidy: ['0', '5', '6', '-5', '127', '-128'],
    messy: ['"5"', '5.7', '-5.7', '-0.5', '5.0', '""'],
  },
  big: {
    mappings: [{ type: 'long' }, { type: 'unsigned_long' }],
    tidy: ['1', '2', '4503599627370497'],
    messy: ['9007199254740993', '9007199254740992', '9223372036854775807'],
  },
  f: {
    mappings: [
      { type: 'float' },
      { type: 'double' },
      { type: 'half_float' },
      { type: 'scaled_float', scaling_factor: 100 },
    ],
    tidy: ['0.1', '19.99', '-1.5', '2049', '0', '10.0'],
    messy: ['0.100000002', '-0.0', '1.004', '"19.99"', '1e-60', '19.990000001'],
  },
  at: {
    mappings: [
      { type: 'date' },
      { type: 'date_nanos' },
      { type: 'date', format: 'yyyy/MM/dd||strict_date_optional_time||epoch_millis' },
    ],
    tidy: [
      ...quoted(['2024-03-01', '2024-03-01T10:00:00Z', '2024-03-31T01:30:00.250Z', '2024-10-27T02:30:00+02:00']),
      '1709287200000',
    ],
    messy: [...quoted(['2024-03-01T10:00:00.000400Z', '2024-02-29T23:59:59.999999900Z', '2024-03']), '2024'],
  },
  b: { mappings: [{ type: 'boolean' }], tidy: ['true', 'false'], messy: ['"true"', '"false"'] },
};

const numbers = ['0', '5', '5.7', '5.5', '-5', '-5.7', '-0.5', '6', '127', '128', '-128', '1', '3000000000'];
const bigNumbers = ['9007199254740993', '9007199254740992', '9223372036854775807', `1${'0'.repeat(30)}`];
const literals: Record<string, readonly string[]> = {
  text: [...words, ...longWords, '1.50', '1.5', 'true', '1', '2'],
  boolean: ['true', 'false'],
  'double precision': [
    '0.1',
    '0.100000002',
    '19.99',
    '-1.5',
    '2049',
    '2048',
    '0',
    '-0',
    '1.004',
    '1',
    '1e-60',
    '1e+300',
    '-1e+300',
  ],
  timestamptz: [
    '2024-03-01T00:00:00.000000Z',
    '2024-03-01T10:00:00.000000Z',
    '2024-03-01T10:00:00.000400Z',
    '2024-02-29T23:59:59.999999Z',
    '2024-03-31T01:30:00.250000Z',
    '1960-01-01T00:00:00.000000Z',
    '2400-01-01T00:00:00.000000Z',
  ],
};

export function literalsOf(type: string) {
  return literals[type] ?? [...numbers, ...bigNumbers];
}

/** A mapping, and documents for it as JSON text. The object `o` repeats some of the fields. */
export const indexes = fc
  .record(
    Object.fromEntries(Object.entries(flavours).map(([name, { mappings }]) => [name, fc.constantFrom(...mappings)])),
  )
  .chain((properties) =>
    fc.subarray(Object.keys(flavours)).chain((messy) => {
      const value = (name: string) => {
        const { tidy, messy: odd } = flavours[name] as Flavour;
        const plain = fc.constantFrom(...tidy);
        if (!messy.includes(name)) return fc.option(plain, { nil: undefined });
        return fc.oneof(plain, fc.constantFrom(...odd), fc.constantFrom(undefined, 'null'));
      };
      const json = (members: Record<string, string | undefined>) =>
        `{${Object.entries(members).flatMap(([name, text]) => (text === undefined ? [] : `"${name}":${text}`))}}`;
      const list = fc.array(value('k'), { maxLength: 3 }).map((texts) => `[${texts.map((text) => text ?? 'null')}]`);
      const document = fc.record({
        ...Object.fromEntries(Object.keys(flavours).map((name) => [name, value(name)])),
        tags: fc.oneof(list, value('k')),
        o: fc.option(fc.record({ k: fc.oneof(value('k'), list), f: value('f') }).map(json), { nil: undefined }),
      });
      return fc.record({
        properties: fc.constant({
          ...properties,
          tags: properties.k,
          o: { properties: { k: properties.k, f: properties.f } },
        }),
        shards: fc.integer({ min: 1, max: 3 }),
        documents: fc.array(document.map(json), { minLength: 12, maxLength: 30 }),
      });
    }),
  );

export function predicatesOn(columns: readonly Column[]): fc.Arbitrary<Predicate> {
  const leavesOn = (field: Field, array: boolean): fc.Arbitrary<Predicate> => {
    const value = fc.constantFrom(...literalsOf(field.type));
    const values = fc.uniqueArray(value, { minLength: 1, maxLength: 3 });
    const leaf = (kind: string, rest: Record<string, fc.Arbitrary<unknown>>) =>
      fc.record(rest).map((members) => ({ kind, field, ...members }) as Predicate);
    const negated = fc.boolean();
    if (array) return fc.oneof(leaf('null', { negated }), leaf('overlaps', { values }));
    const pattern = fc.constantFrom('a%', '%b', '_', '%', 'a\\%b', 'a*', '%a_a%', '1%', '', '😀_%');
    return fc.oneof(
      leaf('null', { negated }),
      leaf('in', { values, negated }),
      leaf('compare', { operator: fc.constantFrom('<', '<=', '>', '>='), value }),
      ...(field.type === 'text' ? [leaf('like', { pattern, negated })] : []),
    );
  };
  const leaf = fc.oneof(
    ...columns
      .filter(({ type }) => type !== 'jsonb')
      .map(({ name, type, array }) => leavesOn({ column: name, path: [], type }, array)),
    leavesOn({ column: 'o', path: ['k'], type: 'text' }, false),
    leavesOn({ column: 'o', path: ['f'], type: 'double precision' }, false),
  );
  const junction = (operand: fc.Arbitrary<Predicate>) =>
    fc.record({ kind: fc.constantFrom('and', 'or'), operands: fc.array(operand, { minLength: 2, maxLength: 2 }) });
  return fc.oneof({ weight: 4, arbitrary: leaf }, junction(fc.oneof(leaf, leaf, junction(leaf))));
}

const literal = (text: string) => `'${text.replaceAll("'", "''")}'`;

export function sqlOfField({ column, path, type }: Field) {
  return path.length === 0 ? `"${column}"` : `("${column}" #>> '{${path}}')::${type}`;
}

export function sqlOf(predicate: Predicate): string {
  if (predicate.kind === 'opaque') return predicate.text;
  if ('operands' in predicate) return `(${predicate.operands.map(sqlOf).join(` ${predicate.kind} `)})`;
  const left = sqlOfField(predicate.field);
  const cast = (value: string) =>
    `${literal(value)}::${predicate.field.type in literals ? predicate.field.type : 'numeric'}`;
  const not = 'negated' in predicate && predicate.negated ? 'NOT' : '';
  switch (predicate.kind) {
    case 'null':
      return `${left} IS ${not} NULL`;
    case 'in':
      return `${left} ${not} IN (${predicate.values.map(cast)})`;
    case 'compare':
      return `${left} ${predicate.operator} ${cast(predicate.value)}`;
    case 'like':
      return `${left} ${not} LIKE ${literal(predicate.pattern)}`;
    case 'overlaps':
      return `${left} && ARRAY[${predicate.values.map(cast)}]`;
  }
}
