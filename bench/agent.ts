// `pgspan mcp`, as an agent's client sees it.
import assert from 'node:assert/strict';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { parse } from 'lossless-json';
import type { Cleanup } from '../sandbox/cleanup.js';
import { builtCli } from '../sandbox/pgspan.js';
import type { TextRow } from '../sandbox/reference/result.js';

/** No answer is cut short, and no run is refused. */
const noCaps = ['--max-records', '100000000', '--max-rows', '1000000', '--max-bytes', '100000000'];

export async function startAgent(configFile: string, cleanup: Cleanup): Promise<Client> {
  const agent = new Client({ name: 'benchmark', version: '1' });
  const args = [builtCli, 'mcp', '--config', configFile, ...noCaps];
  const env = process.env as Record<string, string>;
  await agent.connect(new StdioClientTransport({ command: process.execPath, args, env, stderr: 'ignore' }));
  return cleanup.use(agent);
}

export async function ask(agent: Client, sql: string): Promise<() => TextRow[]> {
  const { content, isError } = (await agent.callTool({ name: 'query', arguments: { sql } })) as CallToolResult;
  const text = content[0]?.type === 'text' ? content[0].text : '';
  assert(!isError, text);
  return () => (parse(text, null, String) as { rows: object[] }).rows.map(Object.values);
}
