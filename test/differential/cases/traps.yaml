# Statements that an engine fed with only part of each table can get wrong.
dynamodb:
  pets:
    key: { id: S }
    items:
      - { id: a, ownerId: "1", age: 3, weight: 0.1234567890123456 }
      - { id: b, ownerId: "1", age: 5 }
      - { id: c, ownerId: "2", age: 1, mother: b }
      - { id: d, ownerId: "9", age: 7, mother: c }
      - { id: e, age: 2, mother: a }
  twins:
    key: { id: S }
    items: [{ id: a, name: lower, Name: upper, tieBreak: 1, TieBreak: 2 }]

opensearch:
  owners:
    fields: { ownerId: keyword, town: keyword, score: double, since: date }
    documents:
      - { ownerId: "1", town: Oslo, score: 0.30000000000000004, since: "2001-01-01T00:00:00Z" }
      - { ownerId: "2", town: Lima, score: 0.3, since: "2999-01-01T00:00:00Z" }
      - { ownerId: "3", town: Oslo }
      - { town: Pune }

config:
  views:
    old_pets: SELECT id, age FROM dynamodb.pets WHERE age > 4

cases:
  - name: COPY of a table
    sql: COPY dynamodb.pets TO STDOUT
  - name: COPY of some columns as CSV
    sql: COPY opensearch.owners (town) TO STDOUT WITH (FORMAT csv)
    rows: [Oslo, Lima, Oslo, Pune]
  - name: COPY of a query
    sql: COPY (SELECT id FROM dynamodb.pets WHERE age = 3) TO STDOUT
    rows: [a]
  - name: ONLY
    sql: SELECT count(*) FROM ONLY dynamodb.pets
    rows: [5]
  - name: ONLY in parentheses within a subquery
    sql: SELECT (SELECT count(*) FROM ONLY (dynamodb.pets))
    rows: [5]
  - name: TABLE ONLY
    sql: TABLE ONLY opensearch.owners
  - name: ONLY in dynamic SQL reads everything or fails
    sql: SELECT query_to_xml('SELECT count(*) FROM ONLY dynamodb.pets', false, true, '')
    orError: 0A000
  - name: TABLESAMPLE samples or is refused
    sql: SELECT count(*) FROM dynamodb.pets TABLESAMPLE BERNOULLI (0)
    rows: [0]
    orError: 0A000
  - name: ctid tells rows apart or is refused
    sql: SELECT count(DISTINCT ctid) FROM dynamodb.pets
    rows: [5]
    orError: 0A000

  - name: two references need different columns and rows
    sql: SELECT a.age, b.mother FROM dynamodb.pets a, dynamodb.pets b WHERE a.id = 'a' AND b.id = 'c'
    rows: [3|b]
  - name: a record that two references need is there once
    sql: SELECT (SELECT count(*) FROM dynamodb.pets WHERE age > 2), (SELECT count(*) FROM dynamodb.pets WHERE id = 'a')
    rows: [3|1]
  - name: a LIMIT does not cut short another reference
    sql: SELECT (SELECT count(*) FROM dynamodb.pets) FROM dynamodb.pets LIMIT 1
    rows: [5]
  - name: a top-N does not cut short another reference
    sql: >-
      SELECT "ownerId", (SELECT count(town) FROM opensearch.owners) FROM opensearch.owners ORDER BY "ownerId" LIMIT 1
    rows: [1|4]
  - name: a function that runs SQL sees whole tables
    sql: SELECT query_to_xml('SELECT sum(age) FROM dynamodb.pets', false, true, '') FROM dynamodb.pets WHERE id = 'a'
  - name: a whole-row reference needs every column
    sql: SELECT to_jsonb(p) FROM dynamodb.pets p WHERE id = 'c'
  - name: a recursive query follows keys to the end
    sql: >-
      WITH RECURSIVE line AS (SELECT id, mother FROM dynamodb.pets WHERE id = 'd'
      UNION ALL SELECT p.id, p.mother FROM dynamodb.pets p JOIN line ON p.id = line.mother) SELECT id FROM line
    rows: [d, c, b]

  - name: the preserved side of a left join keeps its unmatched rows
    sql: SELECT o.town, p.id FROM opensearch.owners o LEFT JOIN dynamodb.pets p ON p.ownerId = o.ownerId AND p.id = 'a'
    rows: [Oslo|a, Lima|NULL, Oslo|NULL, Pune|NULL]
  - name: a condition in ON does not filter the preserved side
    sql: SELECT count(*) FROM dynamodb.pets p LEFT JOIN opensearch.owners o ON p.ownerId = o.ownerId AND p.age = 3
    rows: [5]
  - name: a condition above a left join does not make unmatched rows
    sql: SELECT p.id FROM dynamodb.pets p LEFT JOIN opensearch.owners o USING (ownerId) WHERE o.score IS NULL
    rows: [d, e]
  - name: a full join keeps both sides
    sql: SELECT p.id, o.town FROM dynamodb.pets p FULL JOIN opensearch.owners o USING (ownerId)
  - name: one NULL changes NOT IN
    sql: SELECT id FROM dynamodb.pets WHERE id = 'd' AND ownerId NOT IN (SELECT ownerId FROM opensearch.owners)
    rows: []
  - name: IN as a value is NULL beside a NULL
    sql: SELECT ownerId IN (SELECT ownerId FROM opensearch.owners) FROM dynamodb.pets WHERE id = 'd'
    rows: ["NULL"]
  - name: NULL keys match under IS NOT DISTINCT FROM
    sql: >-
      SELECT o.town FROM dynamodb.pets p JOIN opensearch.owners o ON o.ownerId IS NOT DISTINCT FROM p.ownerId
      WHERE p.id = 'e'
    rows: [Pune]
  - name: keys do not pass beneath a LIMIT
    sql: SELECT id FROM (VALUES ('a'), ('d')) w(id) JOIN (SELECT id FROM dynamodb.pets ORDER BY age DESC LIMIT 1) p USING (id)
    rows: [d]
  - name: keys do not pass beneath a window
    sql: SELECT rank FROM (VALUES ('a')) w(id) JOIN (SELECT id, rank() OVER (ORDER BY age) FROM dynamodb.pets) p USING (id)
    rows: [3]
  - name: keys do not pass beneath DISTINCT ON
    sql: >-
      SELECT id FROM (VALUES ('a'), ('c')) w(id)
      JOIN (SELECT DISTINCT ON (ownerId) id FROM dynamodb.pets ORDER BY ownerId, age DESC) p USING (id)
    rows: [c]
  - name: a LIMIT above a window reads everything
    sql: SELECT count(*) OVER () FROM dynamodb.pets LIMIT 1
    rows: [5]
  - name: a LIMIT above an anti join reads all of the inner side
    sql: SELECT town FROM opensearch.owners o WHERE NOT EXISTS (SELECT FROM dynamodb.pets p WHERE p.ownerId = o.ownerId) LIMIT 2
  - name: a LIMIT above EXCEPT reads all of the second side
    sql: SELECT ownerId FROM opensearch.owners EXCEPT SELECT ownerId FROM dynamodb.pets LIMIT 1
    rows: [3]
  - name: WITH TIES goes past the count
    sql: SELECT town FROM opensearch.owners WHERE town < 'P' ORDER BY town DESC FETCH FIRST 1 ROW WITH TIES
    rows: [Oslo, Oslo]
  - name: NULLs come first in descending order
    sql: SELECT town FROM opensearch.owners ORDER BY ownerId DESC LIMIT 2
    rows: [Pune, Oslo]

  - name: a constant is not rounded by extra_float_digits
    setup: [SET extra_float_digits = 0]
    sql: SELECT ownerId FROM opensearch.owners WHERE score = 0.30000000000000004
    rows: [1]
  - name: a constant is not misread under another DateStyle and time zone
    setup: ["SET DateStyle = 'SQL, DMY'", "SET TimeZone = 'Asia/Kolkata'"]
    sql: SELECT ownerId, since FROM opensearch.owners WHERE since = '2001-01-01 05:30'
  - name: now() is the time of the transaction
    setup: [BEGIN READ ONLY, SELECT pg_sleep(0.01)]
    sql: SELECT ownerId FROM opensearch.owners WHERE since = '2001-01-01Z'::timestamptz + (now() - transaction_timestamp())
    rows: [1]
  - name: a volatile condition is judged for each row
    sql: SELECT count(*) FROM dynamodb.pets WHERE age > random() - 1
    rows: [5]
  - name: GROUP BY the primary key
    sql: SELECT p.id, p.age, count(o._id) FROM dynamodb.pets p LEFT JOIN opensearch.owners o USING (ownerId) GROUP BY p.id
  - name: a view
    sql: SELECT id FROM old_pets ORDER BY id
    rows: [b, d]
  - name: a cursor
    setup:
      [
        BEGIN,
        DECLARE c CURSOR FOR SELECT id FROM dynamodb.pets ORDER BY id,
        FETCH 2 FROM c,
        "SELECT age FROM dynamodb.pets WHERE id = 'a'",
      ]
    sql: FETCH ALL FROM c
    rows: [c, d, e]
  - name: a prepared statement reads anew for each key
    setup: [PREPARE p(text) AS SELECT age FROM dynamodb.pets WHERE id = $1, EXECUTE p('a')]
    sql: EXECUTE p('b')
    rows: [5]

  - name: the store schemas are on the search path
    sql: SELECT count(*) FROM pets, owners
    rows: [20]
  - name: an unquoted name means what it means in Postgres, if that exists
    sql: SELECT NAME, "Name" FROM dynamodb.twins
    rows: [lower|upper]
  - name: an unquoted name may be in any case
    sql: SELECT 'é', OWNERID AS o FROM dynamodb.pets WHERE ownerid = '2'
    reference: SELECT 'é', "ownerId" AS o FROM dynamodb.pets WHERE "ownerId" = '2'
  - name: an unquoted name that matches two columns is an error
    sql: SELECT tiebreak FROM dynamodb.twins
    error: "42"
  - name: a quoted name is exact
    sql: SELECT "ownerid" FROM dynamodb.pets
    error: "42703"

  - name: a rollback does not make the client a superuser
    setup: [BEGIN, SELECT 1, ROLLBACK]
    sql: SELECT pg_read_file('PG_VERSION')
    error: "42501"
  - name: the role cannot be changed
    setup: [BEGIN, ROLLBACK]
    sql: SET ROLE postgres
    error: "42501"
  - name: large objects are refused
    sql: SELECT lo_create(0)
    error: "25006|42501|0A000"
  - name: ALTER ROLE is refused
    sql: ALTER ROLE CURRENT_USER SET work_mem = '1MB'
    error: "25006|42501|0A000"
  - name: an INSERT is refused
    sql: INSERT INTO dynamodb.pets (id) VALUES ('z')
    error: "25006|42501|0A000"
  - name: a DELETE within a query is refused
    sql: WITH gone AS (DELETE FROM dynamodb.pets RETURNING id) SELECT * FROM gone
    error: "25006|42501|0A000"
