cases:
  - name: tests a privilege with a query that can return nothing
    sql: SELECT TRUE AS "_" FROM "dynamodb"."orders" WHERE 1 <> 1 LIMIT 0
    reads: { requests: 0 }
  - name: fingerprints the first rows, with text cut short
    sql: |
      -- Metabase
      SELECT "source"."amount", "source"."cut" FROM (
        SELECT "dynamodb"."orders"."amount", SUBSTRING("dynamodb"."orders"."status", 1, 1234) AS "cut"
        FROM "dynamodb"."orders") AS "source" LIMIT 100
    reads: { expert: 100 }
  - name: unfolds JSON from the first and the last rows by key
    sql: |
      SELECT "opensearch"."customers"."address" FROM "opensearch"."customers"
      INNER JOIN ((SELECT "_id" FROM "opensearch"."customers" ORDER BY "_id" ASC LIMIT 25)
        UNION (SELECT "_id" FROM "opensearch"."customers" ORDER BY "_id" DESC LIMIT 25)) AS "ends"
      ON "ends"."_id" = "opensearch"."customers"."_id"
  - name: lists the values of a field
    sql: |
      SELECT "opensearch"."customers"."country" AS "country" FROM "opensearch"."customers"
      GROUP BY "opensearch"."customers"."country" ORDER BY "opensearch"."customers"."country" ASC LIMIT 1000
    reads: { expert: 0 }
  - name: lists the values of several fields at once
    sql: |
      SELECT * FROM (SELECT DISTINCT 'tier' AS "field", CAST("tier" AS text) AS "value" FROM "opensearch"."customers" LIMIT 1000) AS "a"
      UNION ALL
      SELECT * FROM (SELECT DISTINCT 'country', CAST("country" AS text) FROM "opensearch"."customers" LIMIT 1000) AS "b"
    reads: { expert: 0 }
  - name: shows one record
    sql: SELECT * FROM "dynamodb"."orders" WHERE "dynamodb"."orders"."orderId" = $1 LIMIT 2000
    params: [o000007]
    reads: { records: 1, requests: 1 }
  - name: filters on several values with OR
    sql: SELECT "amount" FROM "dynamodb"."orders" WHERE ("customerId" = $1) OR ("customerId" = $2) LIMIT 2000
    params: [c000002, c000003]
    reads: { expert: "SELECT count(*) FROM orders WHERE customerId IN ('c000002', 'c000003')" }
  - name: keeps nulls in a negative filter
    sql: SELECT "name" FROM "opensearch"."customers" WHERE (("tier" <> 'basic') OR ("tier" IS NULL)) AND (("tier" <> 'silver') OR ("tier" IS NULL))
    reads: { expert: "SELECT count(*) FROM customers WHERE tier = 'gold'" }
  - name: searches without regard to case
    sql: SELECT "name" FROM "opensearch"."customers" WHERE LOWER("tier") LIKE $1 LIMIT 2000
    params: ["%gol%"]
  - name: filters on an unfolded JSON field
    sql: |
      SELECT "name" FROM "opensearch"."customers" WHERE ("address" #>> array[$1]::text[])::text = $2
    params: [zip, "10007"]
    reads: { expert: 3 }
  - name: follows a foreign key with a left join
    sql: |
      SELECT "dynamodb"."orders"."amount", "customers__via__customerId"."name" AS "customers__via__customerId__name"
      FROM "dynamodb"."orders" LEFT JOIN (SELECT "customerId", "name", "tier" FROM "opensearch"."customers") AS "customers__via__customerId"
        ON "dynamodb"."orders"."customerId" = "customers__via__customerId"."customerId"
      WHERE "customers__via__customerId"."tier" = 'gold' LIMIT 2000
    reads: { expert: "SELECT 6 + count(*) FROM orders JOIN customers USING (customerId) WHERE tier = 'gold'" }
  - name: counts by week, from Sunday, in the report's time zone
    setup: ["SET SESSION TIMEZONE TO 'America/Denver'"]
    sql: |
      SELECT CAST(DATE_TRUNC('week', "joinedAt" + INTERVAL '1 day') AS date) + INTERVAL '-1 day' AS "week", COUNT(*)
      FROM "opensearch"."customers"
      WHERE "joinedAt" >= timestamp with time zone '2030-03-01 00:00:00.000-07:00' AND "joinedAt" < $1
      GROUP BY 1 ORDER BY 1 ASC
    params: ["2030-03-20 00:00:00-06"]
    reads: { expert: "SELECT count(*) FROM customers WHERE joinedAt BETWEEN '2030-03-01' AND '2030-03-21'" }
  - name: filters on the previous days
    sql: |
      SELECT "name" FROM "opensearch"."customers"
      WHERE "joinedAt" >= DATE_TRUNC('day', NOW() + INTERVAL '-3 day') AND "joinedAt" < DATE_TRUNC('day', NOW())
    reads: { expert: 20 }
