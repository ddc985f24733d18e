import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseConfig } from '../../src/config/load.js';
import { writeTemplate } from '../../src/config/template.js';

const awkward = ['__proto__', 'constructor', 'null', 'True', '007', '1e3', '<<', '~', 'a.b', 'a[0]', ' a: #b '];
const pieces = [...'$a{}"\'\\\n\r\t\0\x7f\x85\u2028\uFEFF😀*&!,', '${', '\ud800'];
const name = fc.oneof(fc.constantFrom(...awkward), fc.string({ unit: fc.constantFrom(...pieces), minLength: 1 }));

test('any name survives the file', () => {
  fc.assert(
    fc.property(name, name, name, fc.array(fc.oneof(name, fc.nat(9))), (table, other, column, steps) => {
      const path = steps.length > 0 ? steps : [column];
      const proposal = { name: column, type: 'timestamptz', array: false, path, format: 'iso' };
      const found = { name: table, comment: other, columns: [{ name: other, type: 'text', array: true }] };
      const tables = [
        { ...found, proposals: [] },
        { ...found, proposals: [proposal] },
      ];
      const text = writeTemplate([{ name: 'd', store: 'dynamodb', settings: {}, tables }], 'schema.json');
      expect(parseConfig(Buffer.from(text).toString(), {}).schemas[0].declaration.tables).toEqual([
        { name: table, source: table, flatten: false, keys: {}, columns: [proposal] },
      ]);
    }),
    { seed: 1, numRuns: 500 },
  );
});
