import { PGlite } from '@electric-sql/pglite';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { quoteName } from '../../catalog/quoting.js';
import { readNode, readNodeInTurns, writeNode } from '../../federation/postgres/raw/nodes.js';

const settings = { seed: 1, numRuns: 1000 };
const oddities = [...' \t\n\r\f\v(){}[]<>:"\'\\+-.1bé😀\u00a0\u2028', '<>', '1 [', '4 [ 1 ]', ':location', '{CONST'];
const oddText = fc.string({ unit: fc.constantFrom(...oddities), minLength: 1, maxLength: 6 });

/** As `outToken` in Postgres's outfuncs.c escapes a text. */
const token = oddText.map((text) => text.replace(/^(?=[<"\d]|[+-][\d.])|(?=[ \n\t(){}\\])/g, '\\'));
const datum = fc
  .array(fc.integer({ min: -128, max: 255 }))
  .map((bytes) => `${bytes.length} [ ${bytes.map((byte) => `${byte} `).join('')}]`);
const { node } = fc.letrec((tie) => ({
  node: fc.record({
    tag: fc.stringMatching(/^[A-Z]{1,8}$/),
    fields: fc.dictionary(fc.stringMatching(/^[a-z][a-zA-Z]{0,3}$/), tie('item'), {
      maxKeys: 4,
      noNullPrototype: true,
    }),
  }),
  item: fc.oneof(
    { maxDepth: 4 },
    token,
    datum,
    fc.nat().map(String),
    fc.constant(null),
    tie('node'),
    fc.array(tie('item'), { maxLength: 4 }),
  ),
}));

test('a tree is read as it was written', () => {
  fc.assert(
    fc.property(node, (tree) => {
      expect(readNode(writeNode(tree))).toEqual(tree);
    }),
    settings,
  );
});

test('a long tree is the same when it is read in pieces', async () => {
  const members = fc.sample(node, { seed: 1, numRuns: 500 });
  const text = writeNode({ tag: 'LIST', fields: { members: Array(60).fill(members) } });
  expect(text.length).toBeGreaterThan(1_000_000);
  expect(writeNode(await readNodeInTurns(text, new AbortController().signal)) === text).toBe(true);
});

test('a tree that is cut short is refused', () => {
  fc.assert(
    fc.property(node, fc.nat(), (tree, at) => {
      const text = writeNode(tree);
      expect(() => readNode(text.slice(0, at % text.length))).toThrow('a plan ends too soon');
    }),
    settings,
  );
});

test('Postgres takes back its own trees, whatever their names and constants hold', async () => {
  const postgres = await PGlite.create();
  onTestFinished(() => postgres.close());
  await postgres.exec('CREATE CAST (text AS pg_node_tree) WITHOUT FUNCTION');
  const rule = "pg_rewrite WHERE ev_class = 'v'::regclass";
  const stored = async () => (await postgres.query(`SELECT ev_action::text AS tree FROM ${rule}`)).rows[0].tree;
  const definition = async () => (await postgres.query("SELECT pg_get_viewdef('v')")).rows;
  await fc.assert(
    fc.asyncProperty(oddText, oddText, oddText, async (column, alias, constant) => {
      await postgres.exec(`BEGIN; CREATE VIEW v AS SELECT $$${constant}$$ AS ${quoteName(column)}
        FROM (VALUES (1)) ${quoteName(alias)} (${quoteName(column)})`);
      const [tree, before] = [await stored(), await definition()];
      const written = writeNode(readNode(tree));
      expect(written).toBe(tree);
      await postgres.query("UPDATE pg_rewrite SET ev_action = $1::text::pg_node_tree WHERE ev_class = 'v'::regclass", [
        written,
      ]);
      expect(await definition()).toEqual(before);
      await postgres.exec('ROLLBACK');
    }),
    { ...settings, numRuns: 200 },
  );
});
