import type { ColumnDeclaration } from '../../catalog/declarations.js';
import { typeName } from '../../catalog/quoting.js';
import { type Column, extraColumn } from '../../catalog/table.js';
import { printable } from '../output/printable.js';
import { escapeVariables } from './variables.js';

export interface FoundTable {
  /** As the store spells it. */
  readonly name: string;
  readonly comment: string;
  readonly columns: readonly Column[];
  readonly proposals: readonly ColumnDeclaration[];
}

export interface FoundSchema {
  readonly name: string;
  readonly store: string;
  /** Written as given, so a value may be a variable. */
  readonly settings: Readonly<Record<string, string>>;
  readonly comments?: readonly string[];
  readonly tables: readonly FoundTable[];
}

/** A first pgspan.yaml, for a person to edit. */
export function writeTemplate(schemas: readonly FoundSchema[], jsonSchemaPath: string): string {
  return [
    `# yaml-language-server: $schema=${jsonSchemaPath}`,
    'version: 1',
    '',
    '# The password comes from PGSPAN_PASSWORD, or else is generated at each start.',
    '# server:',
    '#   host: 127.0.0.1',
    '#   port: 5432',
    '',
    '# Tables and columns are discovered, and need no entry. Those that were found are listed',
    '# in comments, and can be declared to change a type, add a path or flatten objects.',
    'schemas:',
    ...indent(schemas.flatMap(schemaLines)),
    '# views:',
    '#   answer: SELECT 42',
    '',
  ].join('\n');
}

function schemaLines({ name, store, settings, comments = [], tables }: FoundSchema): string[] {
  const body = [
    ...Object.entries({ store, ...settings }).map(([key, value]) => `${key}: ${scalar(value)}`),
    ...comments.map(commentOut),
    '# exclude: ["tmp-*"]',
    'tables:',
    ...indent(tables.flatMap(tableLines)),
  ];
  return [`${scalar(name)}:`, ...indent(body), ''];
}

/** Only a table with proposals is declared, because `exclude` cannot hide a declared one. */
function tableLines({ name, comment, columns, proposals }: FoundTable): string[] {
  const proposed = new Set(proposals.map((column) => column.name));
  const discovered = columns.filter((column) => column.name !== extraColumn && !proposed.has(column.name));
  const body = [
    'columns:',
    ...indent(proposals.map(declarationLine)),
    ...indent(discovered.map((column) => commentOut(`${scalar(column.name)}: ${typeName(column)}`))),
  ];
  const entry = [`${scalar(name)}:`, ...indent(body)];
  return [commentOut(comment), ...(proposals.length > 0 ? entry : entry.map(commentOut))];
}

function declarationLine(column: ColumnDeclaration): string {
  const { name, path, format } = column;
  const steps = path.map((step) => (typeof step === 'number' ? step : value(step)));
  const keys = [`type: ${scalar(typeName(column))}`];
  if (path.length !== 1 || path[0] !== name) keys.push(`path: [${steps.join(', ')}]`);
  if (format) keys.push(`format: ${format}`);
  return `${scalar(name)}: { ${keys.join(', ')} }`;
}

/** A JSON string is a YAML one, on one line, and valid as a key and inside brackets. */
function scalar(text: string): string {
  return /^(?!(true|false|null)$)[a-z_][\w-]*$/i.test(text) ? text : JSON.stringify(text);
}

function value(text: string): string {
  return scalar(escapeVariables(text));
}

function commentOut(line: string): string {
  return `# ${printable(line)}`;
}

function indent(lines: readonly string[]): string[] {
  return lines.map((line) => line && `  ${line}`);
}
