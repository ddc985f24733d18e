// Reads the file of `pgspan cache calibrate`.
import { CsvError, type Info, parse } from 'csv-parse/sync';
import type { Pair } from '../../federation/cache/calibration.js';
import { UserError } from '../user-error.js';

const mostPairs = 1_000_000;
const expectedHeader = 'expected a header with the columns question1, question2 and same';
const labels = new Map([
  ...['1', '1.0', 'true', 'yes', 'y', 'same'].map((label) => [label, true] as const),
  ...['0', '0.0', 'false', 'no', 'n', 'different'].map((label) => [label, false] as const),
]);

/** Reads CSV as spreadsheets save it: with commas, semicolons or tabs, and with any title above the header. */
export function parsePairs(text: string, file: string): Pair[] {
  const lines = text.split(/\r\n?|\n/);
  const headerAt = lines.findIndex((line) => /question[ _-]?1/i.test(line) && /question[ _-]?2/i.test(line));
  const [delimiter] = /[,;\t|]/.exec(lines[headerAt] ?? '') ?? [];
  if (!delimiter) throw new UserError(`${file}: ${expectedHeader}`);

  const [header, ...rows] = readRows(lines.fill('', 0, headerAt).join('\n'), delimiter, file);
  const names =
    header?.record.map((name) =>
      name
        .toLowerCase()
        .replace(/[\s_-]/g, '')
        .replace(/^isduplicate$/, 'same'),
    ) ?? [];
  const columns = ['question1', 'question2', 'same'].map((name) => names.indexOf(name));
  if (columns.some((at) => at < 0 || names.lastIndexOf(names[at] as string) !== at)) {
    throw new UserError(`${file}:${headerAt + 1}: ${expectedHeader}, once each`);
  }
  if (rows.length > mostPairs) throw new UserError(`${file}: more than the limit of ${mostPairs} pairs`);

  const pairs = rows.map(({ record, info }): Pair => {
    const place = `${file}:${info.lines}`;
    if (record.slice(names.length).some(Boolean)) {
      throw new UserError(
        `${place}: more fields than the header has; put a question that holds ${JSON.stringify(delimiter)} in quotes`,
      );
    }
    const [first, second, label = ''] = columns.map((at) => record[at]?.trim());
    const same = labels.get(label.toLowerCase());
    if (!first || !second) throw new UserError(`${place}: expected two questions`);
    if (same === undefined)
      throw new UserError(`${place}: expected yes or no under "same", not ${JSON.stringify(label)}`);
    return { questions: [first, second], same, place };
  });
  if (new Set(pairs.map(({ same }) => same)).size < 2) {
    throw new UserError(`${file}: expected both pairs that mean the same and pairs that do not`);
  }
  return pairs;
}

function readRows(text: string, delimiter: string, file: string): { record: string[]; info: Info }[] {
  try {
    const tolerance = {
      trim: true,
      relax_quotes: true,
      relax_column_count: true,
      skip_records_with_empty_values: true,
    };
    return parse(text, { delimiter, info: true, ...tolerance }) as never;
  } catch (error) {
    throw error instanceof CsvError ? new UserError(`${file}: invalid CSV: ${error.message}`) : error;
  }
}
