// A process that adds up a generated table's amounts, in cents, each time that it is asked to.
import { Cleanup } from '../sandbox/cleanup.js';
import { generatedAccess, handSegments } from './generated/access.js';
import { centsOf } from './generated/answers.js';
import { tunedDynamoClient } from './parties.js';

const client = tunedDynamoClient(String(process.argv[2]), new Cleanup());

process.on('disconnect', () => process.exit());
process.on('message', async (table: string) => {
  let cents = 0;
  await generatedAccess(client, table, ['amount']).read({
    segments: handSegments,
    onPage(page) {
      for (const { amount } of page) cents += centsOf(amount);
    },
  });
  process.send?.(cents);
});
