import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { percentile } from '../../sandbox/percentile.js';
import { Random, times } from '../../sandbox/random.js';
import { runScript } from '../../sandbox/script.js';
import { actions } from './actions.js';
import { Weather } from './faults.js';
import { type Rig, startRig, workers } from './rig.js';

const connections = 100;
const longestThinkMs = 12_000;
const sampleEveryMs = 2000;
/** Past every deadline of pgspan's own. */
const longestActionMs = 180_000;
const settlingMs = 90_000;
/** Workers come and go, so memory may differ by about one of them. */
const toleratedGrowthMegabytes = 150;
/** What a store's fault may become: unreachable, throttled, failed or partial, and a lost point in time. */
const fittingCodes = ['08006', '53000', '58000', '40001'];

const menu = Object.entries(actions).flatMap((entry) => times(entry[1].weight, () => entry));
const outcomes = new Map<string, number>();
const problems: string[] = [];

function count(outcome: string): void {
  outcomes.set(outcome, (outcomes.get(outcome) ?? 0) + 1);
}

async function keepBusy(rig: Rig, random: Random, end: number): Promise<void> {
  const think = () => sleep(Math.min(random.integer(0, longestThinkMs), Math.max(0, end - Date.now())));
  await think();
  let client = await rig.pgspan.connect();
  for (; Date.now() < end; await think()) {
    const [name, { run, causes }] = random.pick(menu);
    const watchdog = setTimeout(() => {
      problems.push(`${name} hung`);
      client.connection.stream.destroy();
    }, longestActionMs);
    try {
      await run(client, random);
      count('right');
    } catch (error) {
      if (causes?.(error)) count(name);
      else if (fittingCodes.includes(error.code)) count(error.code);
      else problems.push(`${name}: ${error.code} ${error.message}`);
      if (name !== 'disconnect')
        await client.query('ROLLBACK').catch(() => problems.push(`${name} lost its connection`));
    }
    clearTimeout(watchdog);
    if (client.connection.stream.destroyed || name === 'disconnect') {
      await client.end();
      client = await rig.pgspan.connect();
    }
  }
  await client.end();
}

function sockets(rig: Rig): number {
  return rig.descriptors().filter((target) => target.startsWith('socket:')).length;
}

function leftovers(rig: Rig, socketsAtStart: number): string[] {
  const files = rig.temporaryFiles();
  const found = {
    'points in time': rig.opensearch.openPits.size,
    sockets: sockets(rig) - socketsAtStart,
    spools: rig.descriptors().filter((target) => target.includes('/spool-')).length,
    "files of Postgres's": files.filter((path) => /pgsql_tmp\/./.test(path)).length,
    "workers' folders": files.filter((path) => /\/worker-[^/]*$/.test(path)).length - workers - 1,
  };
  return Object.entries(found).flatMap(([what, number]) => (number > 0 ? [`${number} ${what} left`] : []));
}

/** Compares the last quarter with the second, as the first is spent warming up. */
function checkMemory(samples: readonly number[]): string {
  const quarters = times(4, (at) =>
    percentile(samples.slice((at * samples.length) / 4, ((at + 1) * samples.length) / 4), 50),
  );
  const [, second = 0, third = 0, last = 0] = quarters;
  if (second < third && third < last && last - second > toleratedGrowthMegabytes) problems.push('memory keeps growing');
  return `${quarters.join(', ')} MB by quarter, at most ${Math.max(...samples)}`;
}

const { values } = parseArgs({
  options: { minutes: { type: 'string', default: '20' }, seed: { type: 'string', default: '1' } },
});
const [minutes, seed] = [Number(values.minutes), Number(values.seed)];
if (!(minutes > 0) || !Number.isInteger(seed)) throw new Error('Give --minutes above 0, and a whole --seed.');

await runScript(async (cleanup) => {
  const rig = await startRig(cleanup);
  const relays = [rig.dynamodb, rig.opensearch];
  const socketsAtStart = sockets(rig);
  const weathers = relays.map((relay, at) => {
    const weather = new Weather(new Random(seed * 1000 + connections + at));
    relay.intercept = weather.intercept;
    return weather;
  });
  const memory: number[] = [];
  const sampling = setInterval(() => {
    memory.push(rig.rssMegabytes());
    for (const relay of relays) relay.reset();
  }, sampleEveryMs).unref();
  const end = Date.now() + minutes * 60_000;
  await Promise.all(times(connections, (at) => keepBusy(rig, new Random(seed * 1000 + at), end)));
  clearInterval(sampling);

  for (const relay of relays) relay.intercept = undefined;
  const settled = Date.now() + settlingMs;
  while (leftovers(rig, socketsAtStart).length > 0 && Date.now() < settled) await sleep(500);
  problems.push(...leftovers(rig, socketsAtStart));
  if (!outcomes.has('right')) problems.push('nothing was answered');

  console.log(`${connections} connections for ${minutes} minutes, seed ${seed}`);
  console.log(`faults    ${weathers.map(({ injected }) => injected).join(' in DynamoDB, ')} in OpenSearch`);
  console.log(`outcomes  ${Array.from(outcomes, (pair) => pair.join(': ')).join(', ')}`);
  console.log(`memory    ${checkMemory(memory)}`);
  console.log(problems.length === 0 ? 'passed' : `FAILED, with ${problems.length} problems`);
  for (const problem of [...new Set(problems)].slice(0, 20)) console.log(`  ${problem}`);
  if (problems.length > 0) process.exitCode = 1;
});
