import { fromNodeProviderChain, fromTemporaryCredentials } from '@aws-sdk/credential-providers';

export interface AwsIdentity {
  readonly region?: string | undefined;
  readonly profile?: string | undefined;
  readonly roleArn?: string | undefined;
  readonly externalId?: string | undefined;
}

type Provider = ReturnType<typeof fromNodeProviderChain>;

/** The standard AWS chain, and the role that it then assumes. The SDK renews credentials that say when they expire. */
export class AwsCredentials {
  #provider: Provider | undefined;

  constructor(private readonly identity: AwsIdentity) {}

  readonly provide: Provider = (options) => {
    this.#provider ??= this.#create();
    return this.#provider(options);
  };

  /** For when a store calls them expired: a token in a file does not say how long it lasts. */
  forget(): void {
    this.#provider = undefined;
  }

  #create(): Provider {
    const { region, profile, roleArn, externalId } = this.identity;
    const clientConfig = { region, profile };
    const chain = fromNodeProviderChain({ profile, clientConfig, ignoreCache: true });
    if (roleArn === undefined) return chain;
    const params = { RoleArn: roleArn, ExternalId: externalId, RoleSessionName: 'pgspan' };
    return fromTemporaryCredentials({ masterCredentials: chain, clientConfig, params });
  }
}
