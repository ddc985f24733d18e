cases:
  - name: previews a table
    sql: SELECT "orderId", amount FROM orders LIMIT 50
    reads: { expert: 50 }
  - name: draws a series within the time range
    sql: |
      SELECT "joinedAt" AS "time", points FROM opensearch.customers
      WHERE "joinedAt" BETWEEN '2030-05-01T08:15:30.123Z' AND '2030-05-08T08:15:30.123Z' ORDER BY 1
    reads: { expert: "SELECT count(*) FROM customers WHERE joinedAt BETWEEN '2030-05-01' AND '2030-05-09'" }
  - name: counts in buckets of the epoch
    sql: |
      SELECT floor(extract(epoch from "joinedAt")/86400)*86400 AS "time", tier AS metric, count(*)
      FROM opensearch.customers WHERE "joinedAt" BETWEEN '2030-01-01T00:00:00Z' AND '2030-07-01T00:00:00Z'
      GROUP BY 1, 2 ORDER BY 1, 2
    reads: { expert: "SELECT count(*) FROM customers WHERE joinedAt <= '2030-07-01'" }
  - name: filters on a numeric epoch
    sql: SELECT floor((number)/10)*10 AS "time", max(points) FROM customers WHERE number >= 100 AND number <= 160 GROUP BY 1 ORDER BY 1
    reads: { expert: 61 }
  - name: fills a variable
    sql: SELECT DISTINCT country AS __value FROM opensearch.customers ORDER BY 1
    reads: { expert: 0 }
  - name: draws a join for the values of a variable
    sql: |
      SELECT o."placedAt"::timestamptz AS "time", c.name AS metric, o.amount
      FROM dynamodb.orders o JOIN opensearch.customers c USING ("customerId")
      WHERE c.tier IN ('gold','platinum') AND o."placedAt"::timestamptz BETWEEN '2030-01-01T00:00:00Z' AND '2030-09-01T00:00:00Z'
      ORDER BY 1
    reads: { expert: "SELECT 6 + count(*) FROM orders JOIN customers USING (customerId) WHERE tier = 'gold'" }
  - name: shows the latest rows
    sql: SELECT "joinedAt" AS "time", name FROM opensearch.customers ORDER BY 1 DESC LIMIT 20
    reads: { expert: 20 }
