import type { ContenderName } from './contenders.js';
import type { Sample } from './measure.js';

const titles: Record<ContenderName, string> = {
  simple: 'pgspan',
  extended: 'pgspan, extended',
  copy: 'pgspan, COPY',
  command: '`pgspan query`',
  whole: 'Whole read',
  published: 'Published algorithm',
  hand: 'Hand-written',
};

export const count = (value: number): string => Math.round(value).toLocaleString('en-US');
const line = (cells: readonly string[]): string => `| ${cells.join(' | ')} |`;

/** The head of a Markdown table. */
export function heading(names: readonly ContenderName[]): string {
  const cells = ['Query', ...names.map((name) => titles[name]), 'pgspan ÷ hand-written', 'Published ÷ pgspan'];
  return `${line(cells)}\n${line(cells.map(() => '---'))}`;
}

export function row(query: string, samples: ReadonlyMap<ContenderName, Sample>): string {
  const ratio = (above: ContenderName, below: ContenderName): string => {
    const [a, b] = [samples.get(above), samples.get(below)];
    return a && b ? `${(a.milliseconds / b.milliseconds).toFixed(2)}×` : '';
  };
  const cells = [...samples.values()].map(
    ({ milliseconds, requests, records }) => `${count(milliseconds)} ms (${count(requests)}; ${count(records)})`,
  );
  return line([query, ...cells, ratio('simple', 'hand'), ratio('published', 'simple')]);
}
