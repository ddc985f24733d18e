/** Undoes set-up steps in reverse order, and all of them even if one fails. */
export class Cleanup {
  private readonly steps: (() => unknown)[] = [];

  defer(step: () => unknown): void {
    this.steps.push(step);
  }

  use<T extends { close(): unknown }>(resource: T): T {
    this.defer(() => resource.close());
    return resource;
  }

  async run(): Promise<void> {
    const step = this.steps.pop();
    if (!step) return;
    try {
      await step();
    } finally {
      await this.run();
    }
  }
}

export async function withCleanup(work: (cleanup: Cleanup) => Promise<void>): Promise<void> {
  const cleanup = new Cleanup();
  try {
    await work(cleanup);
  } finally {
    await cleanup.run();
  }
}
