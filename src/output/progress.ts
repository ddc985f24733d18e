import type { WriteStream } from 'node:tty';

const redrawMilliseconds = 250;

/** One line that is redrawn in place on a terminal, and absent elsewhere. */
export class ProgressLine {
  private visible = false;

  constructor(private readonly stream: WriteStream) {}

  async during<Result>(describe: () => string, work: Promise<Result>): Promise<Result> {
    if (!this.stream.isTTY) return work;
    const timer = setInterval(() => {
      // A line that wraps could not be erased.
      this.print(describe().slice(0, (this.stream.columns || 80) - 1));
      this.visible = true;
    }, redrawMilliseconds);
    try {
      return await work;
    } finally {
      clearInterval(timer);
      this.clear();
    }
  }

  print(text: string): void {
    this.clear();
    this.stream.write(text);
  }

  clear(): void {
    if (this.visible) this.stream.write('\r\x1b[K');
    this.visible = false;
  }
}
