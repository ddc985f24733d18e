import type { Need } from '../../catalog/connector.js';
import type { Permissions } from '../../connectors/store.js';

/** The least policy of each IAM identity, by a phrase that names the identity. */
export function policiesFor(permissions: readonly Permissions[]): Map<string, object> {
  const needs = new Map<string, Need[]>();
  const add = (identity: string, more: readonly Need[]): void => {
    if (more.length > 0) needs.set(identity, [...(needs.get(identity) ?? []), ...more]);
  };
  for (const { aws, needs: wanted } of permissions) {
    if (!aws) continue;
    const own = aws.profile === undefined ? 'the identity that pgspan runs as' : `the profile ${aws.profile}`;
    if (aws.roleArn !== undefined) add(own, [{ action: 'sts:AssumeRole', resource: aws.roleArn }]);
    add(aws.roleArn === undefined ? own : `the role ${aws.roleArn}`, wanted);
  }
  return new Map(Array.from(needs, ([identity, all]) => [identity, policyOf(all)]));
}

/** Resources that need the same actions share a statement. */
function policyOf(needs: readonly Need[]): object {
  const actionsOn = new Map<string, Set<string>>();
  for (const { action, resource } of needs)
    actionsOn.set(resource, (actionsOn.get(resource) ?? new Set<string>()).add(action));

  const statements = new Map<string, { Effect: 'Allow'; Action: string[]; Resource: string[] }>();
  for (const [resource, actions] of actionsOn) {
    const Action = [...actions].sort();
    const statement = statements.get(Action.join()) ?? { Effect: 'Allow', Action, Resource: [] };
    statement.Resource.push(resource);
    statements.set(Action.join(), statement);
  }
  return { Version: '2012-10-17', Statement: [...statements.values()] };
}
