/** After this long a wait, a line is taken to be overloaded. */
const overloadedMs = 250;

interface Line<Waiter> {
  readonly waiters: Waiter[];
  servedOldest: boolean;
}

/**
 * Those who wait for a worker, in lines that take turns, so that one role cannot keep another out by its numbers.
 * An overloaded line is served from both ends in turn: a burst of slow statements then delays a lookup that comes after
 * it by one of them, not by all.
 */
export class WaitQueue<Waiter extends { readonly line: string; readonly since: number }> {
  /** In the order of their next turns. None is empty. */
  private readonly lines = new Map<string, Line<Waiter>>();

  get isEmpty(): boolean {
    return this.lines.size === 0;
  }

  /** The oldest of each line. */
  get heads(): Waiter[] {
    return Array.from(this.lines.values(), ({ waiters }) => waiters[0] as Waiter);
  }

  get all(): Waiter[] {
    return [...this.lines.values()].flatMap(({ waiters }) => waiters);
  }

  add(waiter: Waiter): void {
    const line = this.lines.get(waiter.line);
    if (line) line.waiters.push(waiter);
    else this.lines.set(waiter.line, { waiters: [waiter], servedOldest: false });
  }

  /** Returns whether it was still waiting. */
  remove(waiter: Waiter): boolean {
    const waiters = this.lines.get(waiter.line)?.waiters ?? [];
    const place = waiters.indexOf(waiter);
    if (place >= 0) waiters.splice(place, 1);
    if (waiters.length === 0) this.lines.delete(waiter.line);
    return place >= 0;
  }

  /** Takes the next waiter from the first line whose oldest may be served. */
  take(mayServe: (oldest: Waiter) => boolean): Waiter | undefined {
    for (const [name, line] of this.lines) {
      const oldest = line.waiters[0] as Waiter;
      if (!mayServe(oldest)) continue;
      line.servedOldest = !line.servedOldest || Date.now() - oldest.since < overloadedMs;
      const waiter = line.servedOldest ? line.waiters.shift() : line.waiters.pop();
      this.lines.delete(name);
      if (line.waiters.length > 0) this.lines.set(name, line);
      return waiter;
    }
    return undefined;
  }
}
