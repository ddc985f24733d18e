import { createVerifier } from '../../protocol/scram.js';

const password = 'open sesame';

/** A configuration's `roles` and `users`, with one user named after each role. */
export function usersOf(roles) {
  const { iterations, salt, storedKey, serverKey } = createVerifier(password);
  const [saltText, stored, server] = [salt, storedKey, serverKey].map((bytes) => bytes.toString('base64'));
  const verifier = `SCRAM-SHA-256$${iterations}:${saltText}$${stored}:${server}`;
  return { roles, users: Object.fromEntries(Object.keys(roles).map((role) => [role, { role, password: verifier }])) };
}

export const as = (user) => ({ user, password });
