import type { z } from 'zod';
import type { AwsIdentity } from '../aws-credentials.js';
import { type Environment, text } from './shapes.js';

export const awsShape = {
  region: text.optional(),
  profile: text.optional().describe('A profile of the shared AWS files.'),
  role_arn: text.optional().describe('A role to assume.'),
  external_id: text.optional().describe('The external id that the role asks for.'),
};

export type AwsSettings = z.output<z.ZodObject<typeof awsShape>>;

export function checkRole(aws: AwsSettings, context: z.RefinementCtx): void {
  if (aws.external_id !== undefined && aws.role_arn === undefined) {
    context.addIssue({ code: 'custom', path: ['external_id'], message: 'needs role_arn beside it' });
  }
}

export function regionFrom(env: Environment): string | undefined {
  return env.AWS_REGION || env.AWS_DEFAULT_REGION || undefined;
}

export function awsIdentity({ region, profile, role_arn, external_id }: AwsSettings, env: Environment): AwsIdentity {
  return {
    region: region ?? (profile === undefined ? regionFrom(env) : undefined),
    profile,
    roleArn: role_arn,
    externalId: external_id,
  };
}
