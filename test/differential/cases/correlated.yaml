# Correlated subqueries, on rows with NULLs, ties and values that no cast accepts.
dynamodb:
  notes:
    key: { id: N }
    items:
      - { id: 1, kind: count, value: "3", at: 5, tags: !!set { a, b }, j: { v: 1 } }
      - { id: 2, kind: count, value: "1", at: 5, tags: !!set { b }, j: { v: 2 } }
      - { id: 3, kind: colour, value: Red, at: 2, j: { v: 1 } }
      - { id: 4, kind: count, value: "4", tags: !!set { c, count } }
      - { id: 5, kind: Count, value: blue, at: 9, j: { v: 3 } }
      - { id: 6, kind: count, at: 1, tags: !!set { a } }
      - { id: 7, at: 7, value: "2" }

opensearch:
  marks:
    fields: { id: integer, kind: keyword, at: integer, score: double, small: float, day: date, tags: keyword }
    documents:
      - { id: 1, kind: count, at: 3, score: 0.5, small: 0.1, day: "2030-01-01", tags: [a, a, b] }
      - { id: 2, kind: count, at: 3, score: 0, small: 2, day: "2030-01-02", tags: [count] }
      - { id: 3, kind: colour, score: 0, day: "2030-01-02", tags: [] }
      - { id: 4, kind: count, at: 1, score: 2, small: 0.5, day: "2030-01-03", tags: [b, colour] }
      - { id: 5, at: 8, small: 4 }
      - { id: 6, kind: Count, at: 5, score: 4, day: "2030-01-05" }

cases:
  - name: a running count with an argument, picked by the outer row
    sql: |
      SELECT id, (SELECT sum(id) FROM (SELECT id, count(at) OVER (ORDER BY id) c FROM marks) b WHERE c = a.id) FROM
      marks a
  - name: and bounded by it
    sql: |
      SELECT id, (SELECT sum(id) FROM (SELECT id, count(at) OVER (ORDER BY id) c FROM marks) b WHERE c < a.id) FROM
      marks a
  - name: and bounded by a constant, beside another window
    sql: |
      SELECT id, (SELECT sum(id) FROM (SELECT id, count(at) OVER (ORDER BY id) c, rank() over (partition by kind order
      by at) r FROM marks) b WHERE c <= 3 and r = a.at) FROM marks a
  - name: a join whose one match for each row depends on an equality that cannot hash
    sql: |
      SELECT id, (SELECT count(*) FROM marks x JOIN (SELECT kind, day::date d FROM marks GROUP BY 1, 2) y ON x.kind =
      y.kind AND x.day = y.d AND x.id + length(y.kind) > a.id) FROM marks a
  - name: the same for a type that has no hash function
    sql: |
      SELECT id, (SELECT count(*) FROM marks x JOIN (SELECT kind, at::money m FROM marks GROUP BY 1, 2) y ON x.kind =
      y.kind AND x.at::money = y.m AND x.id + length(y.kind) > a.id) FROM marks a
  - name: a key on a cast that fails only for rows that another condition passes over
    sql: |
      SELECT id, (SELECT count(*) FROM notes b WHERE b.kind = v.k AND b.value::int = v.id) FROM (VALUES (1, 'count'),
      (3, 'count')) v(id, k)
  - name: a range on such a cast
    sql: |
      SELECT id, (SELECT count(*) FROM notes b WHERE b.kind = v.k AND b.value::int < v.id),
      (SELECT max(value::int) FROM notes b WHERE b.kind = v.k AND b.value::int < v.id),
      (SELECT id FROM notes b WHERE b.kind = v.k AND b.value::int <= v.id ORDER BY value::int DESC LIMIT 1) FROM (VALUES
      (1, 'count'), (4, 'count'), (3, NULL)) v(id, k)
  - name: such a cast in one branch of an OR
    sql: |
      SELECT id, (SELECT count(*) FROM notes b WHERE (b.value ~ '^\d+$' AND b.value::int = a.id) OR b.id = a.id) FROM
      marks a
  - name: a key on a division that another condition guards
    sql: |
      SELECT id, (SELECT count(*) FROM marks b WHERE b.kind = v.k AND 6 / (b.id - 3) = v.id) FROM (VALUES (6, 'count'),
      (3, 'count')) v(id, k)
  - name: a branch of an OR that an earlier one guards by the outer row
    sql: |
      SELECT id, (SELECT count(*) FROM marks b WHERE a.id = 5 OR b.at = 6 / (a.id - 5)) FROM marks a
  - name: and by the row itself
    sql: |
      SELECT id, (SELECT count(*) FROM marks b WHERE b.id = 3 OR 6 / (b.id - 3) = a.id) FROM marks a
  - name: arrays whose members cannot hash
    sql: |
      SELECT id, (SELECT count(*) FROM marks b WHERE ARRAY[b.at::money] = ARRAY[a.at::money]) FROM marks a
  - name: arrays that hold, overlap or contain values of the outer row
    sql: |
      SELECT id, (SELECT sum(id) FROM marks b WHERE a.kind = ANY (b.tags)),
      (SELECT sum(id) FROM marks b WHERE b.tags && a.tags),
      (SELECT sum(id) FROM marks b WHERE b.tags @> ARRAY[a.kind]),
      (SELECT sum(id) FROM marks b WHERE ARRAY[a.kind] <@ b.tags),
      (SELECT sum(id) FROM marks b WHERE b.tags <@ ARRAY[a.kind]),
      (SELECT sum(id) FROM marks b WHERE b.tags @> a.tags),
      (SELECT sum(id) FROM marks b WHERE a.kind = ALL (b.tags)) FROM marks a
  - name: a join on arrays and lists
    sql: |
      SELECT a.id, b.id FROM marks a LEFT JOIN notes b ON a.tags && b.tags OR a.at IN (b.at, b.id, b.at)
  - name: lists of several types
    sql: |
      SELECT id, (SELECT sum(id) FROM marks b WHERE a.id::bigint IN (b.at, b.id, b.at)),
      (SELECT sum(id) FROM marks b WHERE a.kind::varchar IN (b.kind::varchar, b.id::varchar)),
      (SELECT sum(id) FROM marks b WHERE a.small IN (b.score, b.score + 1)),
      (SELECT sum(id) FROM marks b WHERE b.tags::varchar[] && a.tags::varchar[]) FROM marks a
  - name: running totals by several columns with NULLs
    sql: |
      SELECT id, (SELECT sum(id) FROM marks b WHERE (b.kind, b.at) <= (a.kind, a.at)),
      (SELECT sum(id) FROM marks b WHERE (a.day, a.at) < (b.day, b.at)),
      (SELECT sum(id) FROM marks b WHERE (b.day, b.at, b.id) < (a.day, a.at, a.id)),
      (SELECT sum(id) FROM marks b WHERE (b.day, a.at) < (a.day, b.at)),
      (SELECT sum(id) FROM marks b WHERE b.kind = a.kind AND (b.at, b.id) >= (a.at, 2)) FROM marks a
  - name: ranks with their ties broken
    sql: |
      SELECT id, (SELECT sum(id) FROM marks b WHERE b.day > a.day OR b.day = a.day AND b.at < a.at + 1),
      (SELECT sum(id) FROM marks b WHERE b.at = a.at AND b.small >= a.small OR b.at < a.at),
      (SELECT sum(id) FROM marks b WHERE b.at = a.id AND b.id >= a.at OR b.at < a.at) FROM marks a
  - name: dense ranks
    sql: |
      SELECT id, (SELECT count(DISTINCT at) FROM marks b WHERE b.at >= a.at),
      (SELECT count(DISTINCT at) + count(*) FROM marks b WHERE b.at >= a.at),
      (SELECT count(DISTINCT kind) FROM marks b WHERE b.at >= a.at),
      (SELECT count(DISTINCT at) FROM marks b WHERE b.kind = a.kind AND b.at <= a.at) FROM marks a
  - name: an order in another collation
    sql: |
      SELECT id, (SELECT kind FROM marks b WHERE b.kind < a.kind COLLATE "unicode" ORDER BY kind COLLATE "unicode" DESC
      LIMIT 1) FROM marks a
  - name: a range and an extreme in different collations
    sql: |
      SELECT id, (SELECT max(kind) FROM marks b WHERE b.kind < a.kind COLLATE "unicode"),
      (SELECT max(kind COLLATE "unicode") FROM marks b WHERE b.kind <= a.kind) FROM marks a
  - name: NaN in ranges and totals
    sql: |
      WITH f AS MATERIALIZED (SELECT id, coalesce(score, 'NaN') s, coalesce(at::numeric, 'NaN') n FROM marks) SELECT id,
      (SELECT count(*) FROM f b WHERE b.s >= a.s),
      (SELECT max(n) FROM f b WHERE b.n < a.n),
      (SELECT sum(id) FROM f b WHERE b.id <= a.id AND b.s > a.s),
      (SELECT sum(s) FROM f b WHERE b.id < a.id) FROM f a
  - name: totals of no rows
    sql: |
      SELECT id, (SELECT count(*) FROM marks b WHERE b.at < a.at AND b.id < 0),
      (SELECT sum(at) FROM marks b WHERE b.at < a.at HAVING count(*) = 0),
      (SELECT count(*) + a.id FROM marks b WHERE b.at < a.at HAVING count(*) < a.id) FROM marks a
  - name: a bound from another subquery
    sql: |
      SELECT id, (SELECT count(*) FROM marks b WHERE b.at < (SELECT max(at) FROM notes n WHERE n.id < a.id)) FROM marks
      a
  - name: ALL, IN and WITH TIES
    sql: |
      SELECT id, a.at > ALL (SELECT at FROM marks b WHERE b.id < a.id ORDER BY id DESC LIMIT 2), a.at IN (SELECT max(at)
      FROM marks b WHERE b.kind = a.kind GROUP BY day), ARRAY(SELECT at FROM marks b WHERE b.at <= a.at ORDER BY at DESC
      FETCH FIRST 1 ROW WITH TIES) FROM marks a
  - name: a subquery within a recursion
    sql: |
      WITH RECURSIVE r(i, n) AS (SELECT 1, 0::bigint UNION ALL SELECT i + 1, (SELECT count(*) FROM marks b WHERE b.at <=
      r.i) FROM r WHERE i < 8) SELECT * FROM r
  - name: a subquery over a recursion
    sql: |
      WITH RECURSIVE r(i) AS (SELECT id FROM marks WHERE id = 1 UNION SELECT b.id FROM r JOIN marks b ON b.id = r.i + 1)
      SELECT i, (SELECT count(*) FROM r s WHERE s.i < r.i) FROM r
  - name: a recursion within a subquery
    sql: |
      SELECT id, (WITH RECURSIVE r(i) AS (SELECT a.id UNION SELECT b.id FROM r JOIN marks b ON b.id = r.i + 1 AND b.at
      >= a.at) SELECT sum(i) FROM r) FROM marks a
  - name: a volatile subquery runs for each row
    sql: |
      SELECT count(DISTINCT (SELECT max(at + random()) FROM marks b WHERE b.kind = a.kind)) FROM marks a
  - name: a CTE whose two readers take different columns as keys
    sql: |
      WITH c AS (SELECT id, rank() OVER (PARTITION BY kind ORDER BY id) r, kind FROM marks) SELECT r FROM c WHERE kind =
      'count' UNION ALL SELECT r FROM c WHERE id = 3
  - name: a cast fails for a row that the other conditions let through
    sql: SELECT (SELECT count(*) FROM notes b WHERE b.kind = a.kind AND b.value::int < a.id) FROM marks a
    error: "22P02"
  - name: a cursor that is rewound goes through an indexed join again
    setup:
      - BEGIN
      - DECLARE c SCROLL CURSOR FOR SELECT a.id, b.id FROM marks a JOIN notes b ON b.at < a.at
      - MOVE ALL c
      - MOVE BACKWARD ALL c
    sql: FETCH ALL c
  - name: and through a self-join that stops early
    setup:
      - BEGIN
      - >
        DECLARE c SCROLL CURSOR FOR
        SELECT a.id, b.id FROM (SELECT * FROM marks ORDER BY id LIMIT 3) a LEFT JOIN marks b ON b.id = a.at
      - MOVE ALL c
      - MOVE BACKWARD ALL c
    sql: FETCH ALL c
  - name: an endless recursion is read only as far as it is needed
    sql: |
      WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
      SELECT EXISTS (SELECT FROM n WHERE i > a.id), (SELECT min(i) FROM (SELECT i FROM n WHERE i > a.id LIMIT 2) s) FROM marks a
