import type { z } from 'zod';
import { UserError } from '../user-error.js';

export function checked<Value>(option: string, shape: z.ZodType<Value>, value: string | undefined): Value {
  const result = shape.safeParse(value);
  if (result.success) return result.data;
  throw new UserError(`${option}: ${result.error.issues[0]?.message}`);
}
