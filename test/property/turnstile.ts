import type { Relay } from '../../sandbox/relay.js';

/** Lets a statement's requests through the relays, and changes the stores between two of them. */
export class Turnstile {
  private arrived = 0;
  private steps: { readonly before: number; readonly run: () => Promise<void> }[] = [];
  private readonly inFlight = new Set<Promise<unknown>>();
  private changing: Promise<void> = Promise.resolve();

  constructor(relays: readonly Relay[]) {
    for (const relay of relays) relay.intercept = (_, forward) => this.pass(forward);
  }

  /** Each step runs just before the request of that number, counted from 0, and while no other is at a store. */
  schedule(steps: Turnstile['steps']): void {
    this.arrived = 0;
    this.steps = [...steps];
  }

  /** Runs the steps that the statement ended too soon for. Resolves to how many it did meet. */
  async finish(scheduled: number): Promise<number> {
    const left = this.steps.length;
    await this.runStepsUpTo(Infinity);
    return scheduled - left;
  }

  private async pass<T>(forward: () => Promise<T>): Promise<T> {
    const answer = this.runStepsUpTo(this.arrived++).then(forward);
    const settled: Promise<unknown> = Promise.allSettled([answer]).then(() => this.inFlight.delete(settled));
    this.inFlight.add(settled);
    return answer;
  }

  private runStepsUpTo(request: number): Promise<void> {
    while (this.steps[0] && this.steps[0].before <= request) {
      const [{ run }] = this.steps.splice(0, 1);
      this.changing = Promise.all([this.changing, ...this.inFlight]).then(run);
    }
    return this.changing;
  }
}
