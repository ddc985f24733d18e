import { closest } from 'fastest-levenshtein';
import { z } from 'zod';

export type Environment = Readonly<Record<string, string | undefined>>;

const expectedMapping = 'expected keys with values, such as "key: value"';

/** YAML reads a key with nothing after it as null. */
function emptyIfNull(value: unknown): unknown {
  return value ?? {};
}

/** A key that is not a plain word is left unnamed: it may be a `password:secret` that lacks its space. */
function describeUnknownKey(key: string, validKeys: readonly string[]): string {
  const name = /^[\w-]+$/.test(key) ? ` "${key}"` : '';
  return `unknown key${name}; the nearest valid key is "${closest(key, validKeys)}"`;
}

export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? issue.keys.map((key) => describeUnknownKey(key, Object.keys(shape))).join('; ')
        : expectedMapping,
  });
}

export function mayBeEmpty<Section extends z.ZodType>(schema: Section): z.ZodType<z.output<Section>> {
  return z.preprocess(emptyIfNull, schema);
}

/** Keys that the user chooses. A Map, because `z.record` would drop a table or column named `__proto__`. */
export function named<Value extends z.ZodType>(
  value: Value,
  name: z.ZodString = z.string().min(1, 'a name cannot be empty'),
): z.ZodType<Map<string, z.output<Value>>> {
  const toMap = (input: unknown): unknown =>
    typeof input === 'object' && !Array.isArray(input) ? new Map(Object.entries(input ?? {})) : input;
  return z.preprocess(toMap, z.map(name, value, expectedMapping));
}

/** Numbers are refused, not converted: YAML has by then turned 007 into 7. */
export const text = z
  .string({ error: ({ input }) => (input == null ? 'a value is required' : 'expected text; put the value in quotes') })
  .min(1, 'cannot be empty');

export const httpUrl = z.url({ protocol: /^https?$/, error: 'expected a URL that starts with http:// or https://' });

export const credentialsInUrl = /^[^/]*\/\/[^/]*@/;

export const endpoint = httpUrl.refine((url) => !credentialsInUrl.test(url), 'this URL takes no user name or password');

/** Digits count too, since that is what a variable or an option gives. */
export function integer(min: number, max: number): z.ZodType<number> {
  const error = `expected a whole number from ${min} to ${max}`;
  return z
    .union([z.int(error).min(min, error).max(max, error), z.string().regex(/^\d+$/, error).transform(Number)], error)
    .refine((value) => value >= min && value <= max, error);
}

export function decimal(error: string, fits: (value: number) => boolean): z.ZodType<number> {
  return z.union([z.number(), z.string().regex(/\d/, error).transform(Number)], error).refine(fits, error);
}

export const share = decimal('expected a number above 0 and at most 1', (value) => value > 0 && value <= 1);

export const retrySeconds = integer(0, 3600)
  .default(20)
  .describe('How long a request is retried through passing faults.');

export const flag = z.union([z.boolean(), z.stringbool()], 'expected true or false');

export const port = integer(0, 65_535);

export const identifier = z
  .string()
  .refine((name) => name !== '' && Buffer.byteLength(name) <= 63 && !name.includes('\0'), {
    error: 'a name must have 1 to 63 bytes and no NUL',
  });
