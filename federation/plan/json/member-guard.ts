import { SqlState } from '../../../catalog/errors.js';
import { extraColumn } from '../../../catalog/table.js';

export const memberHint = `Use that column, as ${extraColumn} holds only what has none. Declare it in pgspan.yaml to keep it whatever is sampled.`;

/** Passes on an operand that names a member of `_extra` only row by row, unless it names a key of `errors`. */
export const memberGuard = {
  name: 'pgspan_member',
  definition: `(operand anyelement, naming text, errors jsonb) RETURNS anyelement STABLE STRICT LANGUAGE plpgsql AS $$
  DECLARE
    given jsonb := CASE naming WHEN 'path' THEN to_jsonb(operand) -> 0 ELSE to_jsonb(operand) END;
    name text;
  BEGIN
    IF naming <> 'jsonpath' AND jsonb_typeof(given) = 'string' AND NOT errors ? (given ->> 0) THEN RETURN operand; END IF;
    SELECT key INTO name FROM jsonb_object_keys(errors) key WHERE CASE naming
      WHEN 'jsonpath' THEN strpos(translate(given ->> 0, '@', '$'), '$.' || to_jsonb(translate(key, '@', '$'))::text) > 0
      ELSE given ? key END LIMIT 1;
    IF NOT FOUND THEN RETURN operand; END IF;
    RAISE SQLSTATE '${SqlState.notInPrerequisiteState}' USING MESSAGE = errors ->> name, HINT = '${memberHint}';
  END $$`,
};
