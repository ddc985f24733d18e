import { countWithin, type Distances, upperBound } from './calibration.js';

const binWidths = [0.005, 0.01, 0.02, 0.05, 0.1];
const mostBins = 24;
const longestBar = 26;

export function describeCalibration(model: string, distances: Distances, threshold: number | undefined): string {
  const lines = [`Cosine distances by ${model}`, '', ...plot(distances, threshold)];
  if (threshold !== undefined) lines.push('', ...proposal(distances, threshold));
  return `${lines.join('\n')}\n`;
}

/** Two histograms side by side. Each has its own scale, since one kind of pair may be much rarer. */
function plot({ same, different }: Distances, threshold: number | undefined): string[] {
  const farthest = [...same, ...different].reduce((a, b) => Math.max(a, b), threshold ?? 0);
  const width = binWidths.find((each) => farthest / each < mostBins) as number;
  const binOf = (distance: number): number => Math.floor(distance / width + 1e-9);
  const bars = (distances: readonly number[]): string[] => {
    const counts = new Array<number>(binOf(farthest) + 1).fill(0);
    for (const bin of distances.map(binOf)) counts[bin] = (counts[bin] ?? 0) + 1;
    const tallest = Math.max(...counts);
    return counts.map((count) => (count ? `${'█'.repeat(Math.ceil((count / tallest) * longestBar))} ${count}` : ''));
  };
  const line = (label: string, left: string, right = ''): string =>
    `${label.padEnd(15)}${left.padEnd(longestBar + 7)}${right}`.trimEnd();
  const right = bars(different);
  const rows = bars(same).map((bar, bin) => {
    const mark = threshold !== undefined && bin === binOf(threshold) ? '>' : ' ';
    return line(`${mark} ${(bin * width).toFixed(3)}-${((bin + 1) * width).toFixed(3)}`, bar, right[bin]);
  });
  return [line('  distance', `same (${same.length} pairs)`, `different (${different.length} pairs)`), ...rows];
}

function proposal({ same, different }: Distances, threshold: number): string[] {
  const percent = (share: number): string => `${(share * 100).toFixed(1)}%`;
  const rate = (count: number, total: number): string => `${percent(count / total)} (${count} of ${total})`;
  const falseHits = countWithin(different, threshold);
  const bound = percent(upperBound(falseHits, different.length));
  return [
    `threshold: ${threshold}`,
    `Hit rate among the same pairs: ${rate(countWithin(same, threshold), same.length)}`,
    `False-hit rate among the different pairs: ${rate(falseHits, different.length)}, and below ${bound} with 95% confidence`,
  ];
}
