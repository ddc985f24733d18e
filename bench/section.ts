import type { Cleanup } from '../sandbox/cleanup.js';
import type { Options } from './options.js';

export interface Bench {
  readonly options: Options;
  /** Runs when the section ends. */
  readonly cleanup: Cleanup;
  /** The address of a real OpenSearch, which is started when it is first asked for. */
  openSearch(): Promise<string>;
}

export type Target = readonly [bound: 'at most' | 'under' | 'at least', limit: number];

/** A figure and what it should be. */
export interface Verdict {
  readonly measure: string;
  readonly value: number;
  /** Follows the number, as in `×` or ` ms`. */
  readonly unit: string;
  readonly target: Target;
}

export interface Report {
  /** Markdown: the tables of what was measured. */
  readonly figures: string;
  readonly verdicts: readonly Verdict[];
  /** An SVG image. */
  readonly chart?: string;
}

export type Section = (bench: Bench) => Promise<Report>;

export function ratio(measure: string, above: number, below: number, target: Target): Verdict {
  return { measure, value: above / below, unit: '×', target };
}

export function isMet({ value, target: [bound, limit] }: Verdict): boolean {
  return { 'at most': value <= limit, under: value < limit, 'at least': value >= limit }[bound];
}

/** Standard output is kept for the reports. */
export function progress(text: string): void {
  console.error(`… ${text}`);
}
