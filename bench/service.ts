// The process behind `startService`.
import { startDynalite } from '../test/support/dynalite.js';
import { type Exchange, startRelay, tally } from '../test/support/relay.js';

const [delayMs, ...targets] = process.argv.slice(2);
process.on('disconnect', () => process.exit());

if (targets.length === 0) {
  process.send?.([(await startDynalite()).endpoint]);
} else {
  const relays = await Promise.all(targets.map((target) => startRelay(target, { delayMs: Number(delayMs) })));
  process.on('message', async () => {
    const log: Exchange[][] = [];
    for (const relay of relays) {
      await relay.idle();
      log.push([...relay.log]);
      relay.reset();
    }
    process.send?.(tally(log.flat()));
  });
  process.send?.(relays.map(({ url }) => url));
}
