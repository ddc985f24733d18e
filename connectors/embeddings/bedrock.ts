import { BedrockRuntimeClient, InvokeModelCommand } from '@aws-sdk/client-bedrock-runtime';
import { SqlError, SqlState } from '../../catalog/errors.js';
import { AwsCredentials, type AwsIdentity } from '../aws-credentials.js';
import { AwsHttpHandler } from '../aws-http.js';
import { patienceSeconds, withRetries } from '../retry.js';
import { isInterruption } from '../socket-errors.js';
import {
  isPassingStatus,
  type Provider,
  type RemoteSettings,
  type Reply,
  statusError,
  titanModel,
  unreachable,
} from './provider.js';

export interface BedrockSettings extends AwsIdentity, RemoteSettings {
  readonly provider: 'bedrock';
  readonly endpoint?: string | undefined;
  readonly dimensions: number;
}

type Fault = NodeJS.ErrnoException & {
  readonly $metadata?: { readonly httpStatusCode?: number; readonly clockSkewCorrected?: boolean };
};

/** Titan Text Embeddings V2. */
export class Bedrock implements Provider {
  readonly #sdk: BedrockRuntimeClient;
  readonly #credentials: AwsCredentials;

  constructor(private readonly settings: BedrockSettings) {
    const { region, endpoint, profile } = settings;
    this.#credentials = new AwsCredentials(settings);
    this.#sdk = new BedrockRuntimeClient({
      region,
      endpoint,
      profile,
      credentials: this.#credentials.provide,
      maxAttempts: 1,
      requestHandler: new AwsHttpHandler(patienceSeconds(settings.retrySeconds)),
    });
  }

  async embed(inputText: string, signal: AbortSignal): Promise<Reply> {
    const { dimensions, retrySeconds } = this.settings;
    const body = JSON.stringify({ inputText, dimensions, normalize: true });
    const invoke = async (abortSignal: AbortSignal): Promise<Reply> => {
      const command = new InvokeModelCommand({ modelId: titanModel, contentType: 'application/json', body });
      const answer = JSON.parse((await this.#sdk.send(command, { abortSignal })).body.transformToString());
      return { vector: answer?.embedding, tokens: answer?.inputTextTokenCount };
    };
    let renewed = false;
    const mayPass = (error: Fault): boolean => {
      if (renewed || !(error.$metadata?.clockSkewCorrected || error.name === 'ExpiredTokenException')) {
        return isPassingStatus(statusOf(error)) || isInterruption(error);
      }
      this.#credentials.forget();
      renewed = true;
      return true;
    };
    return withRetries(invoke, { signal, retrySeconds, isPassing: mayPass }).catch((error: Fault) => {
      signal.throwIfAborted();
      throw explain(error);
    });
  }

  async close(): Promise<void> {
    this.#sdk.destroy();
  }
}

function statusOf({ $metadata }: Fault): number {
  return $metadata?.httpStatusCode ?? 0;
}

function explain(error: Fault): SqlError {
  if (error instanceof SqlError) return error;
  const status = statusOf(error);
  if (error.name === 'AccessDeniedException') {
    return new SqlError(SqlState.insufficientPrivilege, `Bedrock denied bedrock:InvokeModel on ${titanModel}`, {
      detail: error.message,
      hint: 'Allow it for the IAM identity that pgspan runs as. pgspan doctor prints the policy.',
    });
  }
  // AWS's message for a bad signature quotes the request, session token included.
  if (status === 401 || status === 403 || error.name.endsWith('ProviderError')) {
    return new SqlError(SqlState.invalidAuthorization, `no valid AWS credentials for Bedrock (${error.name})`, {
      hint: 'Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and check any embedding.role_arn.',
    });
  }
  if (status >= 300) return statusError('Bedrock', status, '$fault' in error ? error.message : undefined);
  return unreachable(
    'Bedrock',
    error instanceof SyntaxError ? 'its answer is not JSON' : (error.code ?? error.message),
  );
}
