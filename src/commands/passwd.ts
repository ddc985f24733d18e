import { text } from 'node:stream/consumers';
import askHidden from '@inquirer/password';
import { createVerifier, formatVerifier } from '../../protocol/scram.js';
import { UserError } from '../user-error.js';

export async function passwd(): Promise<void> {
  const password = process.stdin.isTTY ? await askTwice() : (await text(process.stdin)).replace(/\r?\n$/, '');
  if (!/^[^\0\r\n]+$/.test(password)) throw new UserError('a password is one line, and not an empty one');
  process.stdout.write(`${formatVerifier(createVerifier(password))}\n`);
}

async function askTwice(): Promise<string> {
  const password = await ask('Password:');
  if ((await ask('Again:')) !== password) throw new UserError('the passwords differ');
  return password;
}

/** Standard output is for the verifier alone. */
function ask(message: string): Promise<string> {
  return askHidden({ message }, { output: process.stderr }).catch(() => {
    throw new UserError('no password was given');
  });
}
