import type { Cluster } from './cluster.js';
import { Layout } from './layout.js';
import { fetchMappings } from './mapping.js';
import { nothing } from './query.js';

/** Searches lag behind writes by as much. */
const trustedForMs = 1000;
/** Where the mappings are slow to fetch, checking them takes no more than this share of the time. */
const maxShare = 0.02;

/**
 * Runs `attempt` with the layout last seen, and once more if that proves out of date. An attempt delivers nothing
 * itself: its result may be thrown away.
 */
export type WithLayout = <Result>(attempt: (layout: Layout) => Promise<Result>) => Promise<Result>;

/**
 * An index can be recreated, or a field's parameters changed, long before the next refresh, and a search then quietly
 * means something else. So reads check the mappings, alongside their first request, where it costs no time.
 */
export class LayoutWatch {
  private trustedUntil = performance.now() + trustedForMs;

  constructor(
    private readonly cluster: Cluster,
    public layout: Layout,
  ) {}

  /** All results of the returned function come from one and the same layout. */
  pin(signal: AbortSignal): WithLayout {
    let assumed = this.layout;
    let confirmed: Promise<Layout> | undefined;
    return async (attempt) => {
      const tried = assumed;
      confirmed ??= performance.now() < this.trustedUntil ? Promise.resolve(tried) : this.check(signal);
      const outcome = attempt(tried);
      await Promise.allSettled([outcome, confirmed]);
      assumed = await confirmed;
      return assumed === tried ? outcome : attempt(assumed);
    };
  }

  private async check(signal: AbortSignal): Promise<Layout> {
    const started = performance.now();
    const mappings = await fetchMappings(this.cluster, this.layout.target, signal);
    const now = performance.now();
    this.trustedUntil = now + Math.max(trustedForMs, (now - started) / maxShare);

    const { target, evidence } = this.layout;
    if (JSON.stringify([...mappings]) !== JSON.stringify([...this.layout.mappings])) {
      const gaps = gapsAfterChange(this.layout, new Layout(target, mappings, evidence));
      this.layout = new Layout(target, mappings, { ...evidence, gaps });
    }
    return this.layout;
  }
}

/** Relaxing a mapping indexes nothing that was skipped before, but it erases the sign of it. */
export function gapsAfterChange(before: Layout, after: Layout): Set<string> {
  const gaps = new Set(before.evidence.gaps);
  for (const path of before.paths()) {
    const [old, current] = [before.field(path), after.field(path)];
    if (typeof old === 'string' || typeof current === 'string' || old.name !== current.name) continue;
    const explained = current.unindexed !== nothing || old.unindexed === nothing;
    if (!explained || current.ignoreAbove > old.ignoreAbove) gaps.add(current.name);
  }
  return gaps;
}
