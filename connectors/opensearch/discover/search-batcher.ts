import { setImmediate } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { StoredObject } from '../../../catalog/values/stored.js';
import type { SearchReply, SearchResponse } from '../dsl/response.js';
import { type Call, type Cluster, pathOf } from '../transport/cluster.js';
import { AnswerTooLarge, Refusal, requireAnswer } from '../transport/failure.js';

/** What the answer to one request of discovery should come to. One of four times as much is dropped. */
export const batchBytes = 16 * 2 ** 20;
const concurrentRequests = 4;

interface Question {
  readonly target: string;
  readonly searches: readonly StoredObject[];
  resolve(replies: SearchReply[]): void;
  reject(error: unknown): void;
}

/** Gathers the searches of several tables in one turn of the event loop into multi-searches of bounded size. */
export class SearchBatcher {
  private readonly inTurn = pLimit(1);
  private open: { readonly questions: Question[]; bytes: number } | undefined;

  constructor(
    private readonly cluster: Cluster,
    private readonly signal: AbortSignal,
  ) {}

  /** Rejects only with an error of this table. */
  async ask(target: string, searches: readonly StoredObject[], expectedBytes = 0): Promise<SearchResponse[]> {
    if (!this.open || this.open.bytes + expectedBytes > batchBytes) this.open = { questions: this.begin(), bytes: 0 };
    const { questions } = this.open;
    this.open.bytes += expectedBytes;
    const replies = await new Promise<SearchReply[]>((resolve, reject) =>
      questions.push({ target, searches, resolve, reject }),
    );
    for (const reply of replies) requireAnswer(this.cluster.name, reply);
    return replies;
  }

  private begin(): Question[] {
    const questions: Question[] = [];
    void this.inTurn(async () => {
      await setImmediate();
      if (this.open?.questions === questions) this.open = undefined;
      await this.send(questions);
    });
    return questions;
  }

  private async send(questions: readonly Question[]): Promise<void> {
    const [first, ...others] = new Set(questions.map(({ target }) => target));
    const sole = others.length === 0 ? first : undefined;
    const lines = questions.flatMap(({ target, searches }) =>
      searches.flatMap((search): StoredObject[] => [sole === undefined ? { index: target } : {}, search]),
    );
    const path = sole === undefined ? '/_msearch' : pathOf(sole, '_msearch');
    try {
      const call: Call = { method: 'POST', path, lines, maxBytes: 4 * batchBytes };
      const { responses } = (await this.cluster.send<{ responses: SearchReply[] }>(call, this.signal)).body;
      for (const { searches, resolve } of questions) resolve(responses.splice(0, searches.length));
    } catch (error) {
      // One table's size or permissions fail the whole request, and a cluster may forbid naming indexes in a body.
      const mayPassAlone = error instanceof AnswerTooLarge || (error instanceof Refusal && !error.mayPass);
      if (mayPassAlone && questions.length > 1)
        await pLimit(concurrentRequests).map(questions, (one) => this.send([one]));
      else for (const { reject } of questions) reject(error);
    }
  }
}
