import { AwsSigv4Signer, type AwsSigv4SignerResponse } from '@opensearch-project/opensearch/aws-v3';
import { loadConfig, NODE_REGION_CONFIG_FILE_OPTIONS, NODE_REGION_CONFIG_OPTIONS } from '@smithy/core/config';
import { AwsCredentials, type AwsIdentity } from '../../aws-credentials.js';
import { unsigned } from './failure.js';
import type { Sign } from './pool.js';

export interface SigningIdentity extends AwsIdentity {
  /** `es` for a domain, `aoss` for Serverless. */
  readonly service: 'es' | 'aoss';
}

/** What authenticates one request. */
export interface Credentials {
  readonly sign?: Sign;
  /** Sent with the request, and so to be kept out of an error that quotes it. */
  readonly secret?: string | undefined;
}

/** The client's own SigV4, with credentials that can be renewed when the cluster calls them expired. */
export class Signer {
  private readonly provider: AwsCredentials;
  private readonly service: 'es' | 'aoss';
  private readonly region: () => Promise<string>;
  private signer: AwsSigv4SignerResponse | undefined;

  constructor(aws: SigningIdentity) {
    const { region, profile } = aws;
    this.provider = new AwsCredentials(aws);
    this.service = aws.service;
    this.region = region
      ? async () => region
      : loadConfig(NODE_REGION_CONFIG_OPTIONS, { ...NODE_REGION_CONFIG_FILE_OPTIONS, profile });
  }

  async credentials(): Promise<Credentials> {
    try {
      const auth = { service: this.service, region: await this.region(), credentials: await this.provider.provide() };
      this.signer ??= AwsSigv4Signer({ service: auth.service, region: auth.region });
      const { buildSignedRequestObject } = this.signer;
      return {
        sign: (request) => buildSignedRequestObject({ ...request, auth }),
        secret: auth.credentials.sessionToken,
      };
    } catch (error) {
      this.renew();
      throw unsigned(error as Error);
    }
  }

  renew(): void {
    this.provider.forget();
  }
}
