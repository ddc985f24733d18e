import type { Environment } from '../../connectors/config/shapes.js';

/** Replaces `${NAME}`, and `$${` by `${`. A variable's value is text: it is never read as YAML or expanded again. */
export function expandVariables(text: string, env: Environment, complain: (problem: string) => void): string {
  return text.replace(/\$\$\{|\$\{(?:(\w+)\})?/g, (match, name: string | undefined) => {
    if (match === '$${') return '${';
    const value = name !== undefined && Object.hasOwn(env, name) ? env[name] : undefined;
    if (name === undefined) complain('"${" must start a variable\'s name; write "$${" to mean the characters');
    else if (!value) complain(`the environment variable ${name} is not set, or is empty`);
    return value ?? '';
  });
}

export function escapeVariables(text: string): string {
  return text.replaceAll('${', () => '$${');
}
