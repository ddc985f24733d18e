import { DynamoDB, type DynamoDBClient } from '@aws-sdk/client-dynamodb';
import type { HttpRequest } from '@smithy/core/protocols';
import { AwsCredentials, type AwsIdentity } from '../../aws-credentials.js';
import { AwsHttpHandler, hostOf } from '../../aws-http.js';
import type { Fault } from './errors.js';
import { ItemJsonProtocol } from './protocol.js';

export type Operation = Capitalize<Exclude<keyof DynamoDB, keyof DynamoDBClient>>;

export type WriteOperation = 'PutItem' | 'UpdateItem' | 'DeleteItem' | 'TransactWriteItems';

/** The last overload of an SDK method, which takes a callback, names both its input and its output. */
type Signature<Op extends Operation> = DynamoDB[Uncapitalize<Op> & keyof DynamoDB] extends (
  input: infer Input,
  options: never,
  callback: (error: never, output?: infer Output) => void,
) => void
  ? { input: Input; output: Output }
  : never;

export type Input<Op extends Operation> = Op extends unknown ? Signature<Op>['input'] : never;
export type Output<Op extends Operation> = Op extends unknown ? Signature<Op>['output'] : never;

export interface AwsAccount extends AwsIdentity {
  readonly endpoint?: string;
  /** Used as they are, in place of the identity. */
  readonly credentials?: { readonly accessKeyId: string; readonly secretAccessKey: string };
}

/** The SDK's client, set up to make one attempt a call. Only the caller knows whether a write may be sent again. */
export class Transport {
  readonly api: DynamoDB;
  /** Where the last request went. */
  host: string | undefined;
  hasAnswered = false;
  readonly #chain: AwsCredentials | undefined;

  constructor(account: AwsAccount, silenceSeconds: number) {
    const { region, endpoint, profile, credentials } = account;
    this.#chain = credentials ? undefined : new AwsCredentials(account, silenceSeconds);
    this.api = new DynamoDB({
      region,
      endpoint,
      profile,
      credentials: this.#chain?.provide ?? credentials,
      // Unlike `maxAttempts: 1`, this also keeps AWS_RETRY_MODE from adding a rate limiter.
      retryStrategy: { retry: (next, call) => next(call) },
      cacheMiddleware: true,
      cacheEndpoints: true,
      protocol: ItemJsonProtocol,
      requestHandler: new AwsHttpHandler(silenceSeconds),
    });
    // A third of a lookup's cost in the SDK is building its middleware. It keeps that only for calls without options,
    // so the signal travels on the command, and the last middleware hands it to the HTTP handler.
    const send = this.api.send.bind(this.api);
    this.api.send = (command: Parameters<typeof send>[0], options?: object) => send(Object.assign(command, options));
    this.api.middlewareStack.add(() => (call) => this.#exchange(call), { step: 'deserialize', priority: 'low' });
    for (const unused of ['loggerMiddleware', 'recursionDetectionMiddleware']) this.api.middlewareStack.remove(unused);
    // The SDK would copy its whole configuration into a new signer for each request.
    const { signer: createSigner } = this.api.config;
    let signer: ReturnType<typeof createSigner> | undefined;
    this.api.config.signer = (scheme) => (signer ??= createSigner(scheme));
  }

  attempt<Op extends Operation>(operation: Op, input: Input<Op>, abortSignal: AbortSignal): Promise<Output<Op>> {
    const method = (operation.charAt(0).toLowerCase() + operation.slice(1)) as 'getItem';
    return this.api[method](input as never, { abortSignal }) as Promise<Output<Op>>;
  }

  /** Whether the next attempt will be signed with fresh credentials, or by the clock that the SDK has just corrected. */
  renewSignature({ name, $metadata }: Fault): boolean {
    if (!name.startsWith('ExpiredToken'))
      return /Signature|Skewed|Expired/.test(name) && !!$metadata?.clockSkewCorrected;
    this.#chain?.forget();
    return this.#chain !== undefined;
  }

  close(): void {
    this.api.destroy();
  }

  async #exchange(call: { request: unknown; abortSignal?: AbortSignal }): Promise<{ response: unknown }> {
    const { request, abortSignal } = call;
    this.host = hostOf(request as HttpRequest);
    const answer = await this.api.config.requestHandler.handle(request, { abortSignal });
    this.hasAnswered = true;
    return answer;
  }
}
