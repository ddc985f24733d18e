import { fromNodeProviderChain, fromTemporaryCredentials } from '@aws-sdk/credential-providers';
import { AwsHttpHandler } from './aws-http.js';
import { patienceSeconds } from './retry.js';

export interface AwsIdentity {
  readonly region?: string | undefined;
  readonly profile?: string | undefined;
  readonly roleArn?: string | undefined;
  readonly externalId?: string | undefined;
}

type CredentialProvider = ReturnType<typeof fromNodeProviderChain>;

/** The standard AWS chain, and the role that it then assumes. The SDK renews credentials that say when they expire. */
export class AwsCredentials {
  #provider: CredentialProvider | undefined;
  /** For STS and single sign-on. */
  readonly #requestHandler: AwsHttpHandler;

  constructor(
    private readonly identity: AwsIdentity,
    silenceSeconds = patienceSeconds(),
  ) {
    this.#requestHandler = new AwsHttpHandler(silenceSeconds);
  }

  /** `memoized` keeps a client of the SDK from holding on to credentials that have been forgotten. */
  readonly provide: CredentialProvider = Object.assign(
    (options?: Parameters<CredentialProvider>[0]) => {
      this.#provider ??= this.#create();
      return this.#provider(options);
    },
    { memoized: true } as const,
  );

  /** Drops credentials that a store has called expired. A token in a file does not say how long it lasts. */
  forget(): void {
    this.#provider = undefined;
  }

  #create(): CredentialProvider {
    const { region, profile, roleArn, externalId } = this.identity;
    const clientConfig = { region, profile, requestHandler: this.#requestHandler };
    const chain = fromNodeProviderChain({ profile, clientConfig, ignoreCache: true });
    if (roleArn === undefined) return chain;
    const params = { RoleArn: roleArn, ExternalId: externalId, RoleSessionName: 'pgspan' };
    return fromTemporaryCredentials({ masterCredentials: chain, clientConfig, params });
  }
}
