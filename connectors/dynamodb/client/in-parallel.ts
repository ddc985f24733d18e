import pLimit from 'p-limit';
import { maxParallelRequests } from '../model/limits.js';

/**
 * Maps the inputs a few at a time. After a failure no more are started, `failed` tells those that run to stop, and the
 * first error is thrown once they have, so that no request outlives the call.
 */
export async function inParallel<Input, Output>(
  inputs: readonly Input[],
  work: (input: Input, failed: () => boolean) => Promise<Output>,
  width = maxParallelRequests,
): Promise<Output[]> {
  if (inputs.length === 1) return [await work(inputs[0] as Input, () => false)];
  const errors: unknown[] = [];
  const failed = (): boolean => errors.length > 0;
  const attempt = (input: Input): Promise<Output | undefined> | undefined =>
    failed() ? undefined : work(input, failed).catch((error: unknown) => void errors.push(error));
  const limit = pLimit(width);
  const outputs = await Promise.all(inputs.map((input) => limit(attempt, input)));
  if (failed()) throw errors[0];
  return outputs as Output[];
}
