cases:
  - name: learns the columns of custom SQL
    sql: SELECT * FROM (SELECT o.amount, c.name FROM dynamodb.orders o JOIN opensearch.customers c USING ("customerId")) "TableauSQL" WHERE (0 = 1)
    reads: { requests: 0 }
  - name: previews through a held cursor
    setup:
      [
        "BEGIN",
        'DECLARE "SQL_CUR1" CURSOR WITH HOLD FOR SELECT points FROM "opensearch"."customers" "customers" ORDER BY 1 LIMIT 100',
      ]
    sql: FETCH 2048 IN "SQL_CUR1"
    reads: { expert: 100 }
  - name: lists a dimension's members
    sql: SELECT CAST("customers"."country" AS TEXT) AS "country" FROM "opensearch"."customers" "customers" GROUP BY 1 ORDER BY 1 ASC NULLS FIRST
    reads: { expert: 0 }
  - name: totals a measure, if there are rows
    sql: SELECT SUM("customers"."points") AS "sum:points:ok", SUM(1) AS "cnt:customers:ok" FROM "opensearch"."customers" "customers" HAVING (COUNT(1) > 0)
    reads: { expert: 0 }
  - name: finds the range of a date
    sql: SELECT MIN("customers"."joinedAt") AS "lower", MAX("customers"."joinedAt") AS "upper" FROM "opensearch"."customers" "customers" HAVING (COUNT(1) > 0)
    reads: { expert: 0 }
  - name: filters on a cast dimension
    sql: SELECT "customers"."points" FROM "opensearch"."customers" "customers" WHERE (CAST("customers"."tier" AS TEXT) = 'gold')
    reads: { expert: 6 }
  - name: sums by month within a range
    sql: |
      SELECT DATE_TRUNC('MONTH', CAST("customers"."joinedAt" AS TIMESTAMP)) AS "tmn:joinedAt:ok", SUM("customers"."points")
      FROM "opensearch"."customers" "customers"
      WHERE (("customers"."joinedAt" >= (TIMESTAMP '2030-03-20 00:00:00.000')) AND ("customers"."joinedAt" < (DATE '2030-04-10')))
      GROUP BY 1
    reads: { expert: "SELECT count(*) FROM customers WHERE joinedAt BETWEEN '2030-03-20' AND '2030-04-10'" }
  - name: filters on a part of a date
    sql: SELECT COUNT(1) FROM "opensearch"."customers" "customers" WHERE (CAST(TRUNC(EXTRACT(MONTH FROM "customers"."joinedAt")) AS INTEGER) = 2)
  - name: keeps the top members by a join that matches nulls
    sql: |
      SELECT "orders"."customerId", SUM("orders"."amount") FROM "dynamodb"."orders" "orders"
      INNER JOIN (SELECT "customerId" AS "member", SUM("points") AS "$__alias__0" FROM "opensearch"."customers"
        GROUP BY 1 ORDER BY 2 DESC NULLS LAST, 1 ASC NULLS FIRST LIMIT 5) "t0"
      ON ("orders"."customerId" IS NOT DISTINCT FROM "t0"."member") GROUP BY 1
    reads: { dynamodb: 100 }
  - name: filters through a temporary table
    setup:
      - CREATE LOCAL TEMPORARY TABLE "#Tableau_1_Filter" ("X_member" TEXT NOT NULL) ON COMMIT PRESERVE ROWS
      - INSERT INTO "#Tableau_1_Filter" ("X_member") VALUES ('o000001'), ('o000002'), ('o000003')
      - CREATE INDEX "_tidx_#Tableau_1_Filter" ON "#Tableau_1_Filter" ("X_member")
    sql: SELECT SUM("orders"."amount") FROM "dynamodb"."orders" "orders" INNER JOIN "#Tableau_1_Filter" "f" ON ("orders"."orderId" = "f"."X_member")
    reads: { expert: 3 }
  - name: keeps a context in a temporary table
    setup:
      - SELECT "customerId", "country" INTO TEMPORARY TABLE "#Tableau_2_Context" FROM "opensearch"."customers" WHERE "tier" = 'gold'
    sql: SELECT "country", COUNT(1) FROM "#Tableau_2_Context" GROUP BY 1
    reads: { requests: 0 }
