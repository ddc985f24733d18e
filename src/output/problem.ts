import stringWidth from 'string-width';
import type { ErrorFields } from '../../catalog/errors.js';
import { isReport } from '../../protocol/errors.js';
import { UserError } from '../user-error.js';
import { printable } from './printable.js';

interface ProblemContext {
  /** For a problem that does not state its own. */
  readonly severity?: string;
  /** The text that a position refers to. */
  readonly sql?: string;
}

/** An error or notice for a person at a terminal, in psql's layout. Only a bug gets a stack. */
export function describeProblem(problem: unknown, { severity = 'ERROR', sql }: ProblemContext = {}): string {
  if (problem instanceof UserError) return problem.message.replace(/^(?! )/gm, 'pgspan: ').concat('\n');
  if (!isReport(problem)) {
    const { message, stack } = problem instanceof Error ? problem : new Error(String(problem));
    return `${severity}:  ${severity === 'ERROR' ? stack : message}\n`;
  }
  const fields: ErrorFields = problem.fields;
  const lines = [`${fields.severity ?? severity}:  ${problem.code}: ${problem.message}`];
  if (sql !== undefined && fields.position) lines.push(...pointAt(sql, Number(fields.position)));
  if (fields.detail) lines.push(`DETAIL:  ${fields.detail}`);
  if (fields.hint) lines.push(`HINT:  ${fields.hint}`);
  if (fields.where) lines.push(`CONTEXT:  ${fields.where}`);
  return `${lines.flatMap((text) => text.split('\n').map(printable)).join('\n')}\n`;
}

/** Postgres counts characters from one, where JavaScript counts UTF-16 units from zero. */
function pointAt(sql: string, position: number): string[] {
  const text = sql.replace(/[\t\r]/g, ' ');
  const before = [...text]
    .slice(0, position - 1)
    .join('')
    .split('\n');
  const label = `LINE ${before.length}: `;
  const indent = ' '.repeat(stringWidth(label + printable(before.at(-1) ?? '')));
  return [label + text.split('\n')[before.length - 1], `${indent}^`];
}
