import stringWidth from 'string-width';
import { type ResultColumn, type ResultLayout, typeOf } from './layout.js';
import { printable } from './printable.js';

/** Rows are aligned this many at a time, so that a long result needs no more memory than a short one. */
const blockRows = 1000;
/** One huge value would otherwise pad every other row to its size. */
const maxPaddedWidth = 200;

export function tableLayout(columns: readonly ResultColumn[]): ResultLayout {
  const names = columns.map(({ name }) => printable(name));
  const alignRight = columns.map(typeOf).map(({ kind, array }) => kind === 'number' && !array);
  let widths = names.map((name) => stringWidth(name));
  const waiting: string[][] = [];
  let count = 0;

  function line(cells: readonly string[]): string {
    const padded = cells.map((cell, index) => {
      const padding = ' '.repeat(Math.max(0, (widths[index] ?? 0) - widthOf(cell)));
      if (alignRight[index]) return padding + cell;
      return index === cells.length - 1 ? cell : cell + padding;
    });
    return ` ${padded.join(' | ')}\n`;
  }

  function block(): string {
    const rows = waiting.splice(0, blockRows);
    widths = widths.map((width, index) => Math.max(width, ...rows.map((row) => widthOf(row[index] ?? ''))));
    const header = count === 0 ? `${line(names)}${widths.map((width) => '-'.repeat(width + 2)).join('+')}\n` : '';
    count += rows.length;
    return header + rows.map(line).join('');
  }

  return {
    rows(rows): string {
      for (const row of rows) waiting.push(row.map((value) => (value === null ? 'NULL' : printable(value))));
      let text = '';
      while (waiting.length >= blockRows) text += block();
      return text;
    },
    end: () => `${block()}(${count} ${count === 1 ? 'row' : 'rows'})\n`,
  };
}

/** Measuring by graphemes is slow, and ASCII does not need it. */
function widthOf(cell: string): number {
  if (cell.length >= maxPaddedWidth) return maxPaddedWidth;
  return /^[ -~]*$/.test(cell) ? cell.length : stringWidth(cell);
}
