# However a join is written, it reads about what an expert's program would. Of the 1,200 customers 6 are gold, and
# a customer has 2.5 orders on average. The first order has 300 lines.
shop: { customers: 1200, orders: 3000, ordersWithLines: 400 }
tiny: { page: 170, batch: 3 }

config:
  views:
    sales: SELECT o."orderId", o.amount, c.country, c.tier FROM dynamodb.orders o JOIN opensearch.customers c USING ("customerId")

cases:
  - name: one order with its customer
    sql: SELECT * FROM orders o JOIN customers c ON o.customerId = c.customerId WHERE o.orderId = 'o000007'
    reads: &oneOrder { records: 2 }
  - name: the cheap side stands first
    sql: SELECT c.name, o.amount FROM customers c JOIN orders o ON o.customerId = c.customerId WHERE c.tier = 'gold'
    reads: &gold
      opensearch: 6
      dynamodb: SELECT count(*) FROM sales WHERE tier = 'gold'
  - name: the cheap side stands last
    sql: SELECT c.name, o.amount FROM orders o JOIN customers c ON o.customerId = c.customerId WHERE c.tier = 'gold'
    reads: *gold
  - name: USING
    sql: SELECT customerId, amount FROM orders JOIN customers USING (customerId) WHERE tier = 'gold'
    reads: *gold
  - name: a comma join
    sql: SELECT c.name, o.amount FROM orders o, customers c WHERE o.customerId = c.customerId AND c.tier = 'gold'
    reads: *gold
  - name: a left join into DynamoDB
    sql: SELECT c.name, o.amount FROM customers c LEFT JOIN orders o USING (customerId) WHERE c.tier = 'gold'
    reads: *gold
  - name: a left join into OpenSearch
    sql: SELECT c.name FROM orders o LEFT JOIN customers c USING (customerId) WHERE o.orderId = 'o000007'
    reads: *oneOrder
  - name: a right join
    sql: SELECT c.name, o.amount FROM orders o RIGHT JOIN customers c USING (customerId) WHERE c.tier = 'gold'
    reads: *gold
  - name: a full join of two narrow sides
    sql: >-
      SELECT o.orderId, c.name FROM (SELECT * FROM orders WHERE customerId IN ('c000000', 'c000001')) o
      FULL JOIN (SELECT * FROM customers WHERE tier = 'gold') c USING (customerId)
    reads: { expert: 12 }
  - name: a filtered scan drives lookups of the matching keys only
    sql: SELECT o.orderId, c.name FROM orders o JOIN customers c USING (customerId) WHERE o.status = 'disputed'
    reads: { dynamodb: 3000, opensearch: 30 }
  - name: the looked-up side is filtered too
    sql: >-
      SELECT o.orderId FROM orders o LEFT JOIN customers c ON c.customerId = o.customerId AND c.country = 'NO'
      WHERE o.status = 'disputed' AND c.name IS DISTINCT FROM ''
    reads:
      opensearch: SELECT count(*) FROM orders JOIN customers USING (customerId) WHERE status = 'disputed' AND country = 'NO'
  - name: keys pass through four tables
    sql: >-
      SELECT p.category, sum(l.quantity) FROM products p JOIN order_lines l USING (sku) JOIN orders o USING (orderId)
      JOIN customers c USING (customerId) WHERE c.number BETWEEN 10 AND 40 GROUP BY 1
    reads:
      expert: >-
        SELECT 31 + count(DISTINCT orderId) + 2 * count(sku) FROM customers JOIN orders USING (customerId)
        LEFT JOIN order_lines USING (orderId) WHERE number BETWEEN 10 AND 40
  - name: a self-join in OpenSearch
    sql: SELECT a.name, b.name FROM customers a JOIN customers b ON b.customerId = a.referrer WHERE a.tier = 'gold'
    reads: { records: 12 }
  - name: a self-join in DynamoDB
    sql: SELECT b.orderId FROM orders a JOIN orders b USING (customerId) WHERE a.orderId = 'o000007'
    reads: { expert: 5, operations: { Scan: 0 } }
  - name: a composite key
    sql: >-
      SELECT l.sku FROM (VALUES ('o000000', 7), ('o000000', 250), ('o000002', 1)) w(id, n)
      JOIN order_lines l ON l.orderId = w.id AND l.line = w.n
    reads: { records: 3 }
  - name: the partition key of a table with a sort key
    sql: SELECT l.sku FROM orders o JOIN order_lines l USING (orderId) WHERE o.orderId IN ('o000005', 'o000006')
    reads: { records: "SELECT 2 + count(*) FROM order_lines WHERE orderId IN ('o000005', 'o000006')" }
  - name: a key behind a cast
    sql: SELECT c.name FROM order_lines l JOIN customers c ON c.number = l.quantity::integer WHERE l.orderId = 'o000005'
    reads: { records: 6 }
  - name: a key of another numeric type
    sql: SELECT c.name FROM order_lines l JOIN customers c ON c.number = l.quantity WHERE l.orderId = 'o000005'
    reads: { records: 6 }
  - name: a key behind an expression
    sql: SELECT o.amount FROM customers c JOIN orders o ON o.orderId = 'o' || substr(c.customerId, 2) WHERE c.tier = 'gold'
    reads: { records: 12 }
  - name: a join on _id
    sql: SELECT c.name FROM orders o JOIN customers c ON c._id = o.customerId WHERE o.orderId = 'o000007'
    reads: *oneOrder

  - name: IN with a subquery
    sql: SELECT amount FROM orders WHERE customerId IN (SELECT customerId FROM customers WHERE tier = 'gold')
    reads: *gold
  - name: EXISTS driven from outside
    sql: SELECT name FROM customers c WHERE tier = 'gold' AND EXISTS (SELECT FROM orders o WHERE o.customerId = c.customerId)
    reads: *gold
  - name: EXISTS driven from inside
    sql: SELECT amount FROM orders o WHERE EXISTS (SELECT FROM customers c WHERE c.customerId = o.customerId AND tier = 'gold')
    reads: *gold
  - name: NOT EXISTS
    sql: >-
      SELECT name FROM customers c WHERE tier = 'gold'
      AND NOT EXISTS (SELECT FROM orders o WHERE o.customerId = c.customerId AND o.amount > 400)
    reads: *gold
  - name: a correlated subquery
    sql: SELECT name, (SELECT sum(amount) FROM orders o WHERE o.customerId = c.customerId) FROM customers c WHERE tier = 'gold'
    reads: *gold
  - name: a correlated subquery over whole tables
    sql: SELECT sum((SELECT max(amount) FROM orders o WHERE o.customerId = c.customerId)) FROM customers c WHERE number < 600
    reads: { records: 4200 }
  - name: a scalar subquery as a key
    sql: SELECT name FROM customers WHERE customerId = (SELECT customerId FROM orders WHERE orderId = 'o000007')
    reads: *oneOrder
  - name: a lateral subquery with its own LIMIT
    sql: >-
      SELECT c.name, o.orderId FROM customers c, LATERAL (SELECT * FROM orders WHERE customerId = c.customerId
      ORDER BY amount DESC, orderId LIMIT 1) o WHERE c.tier = 'gold'
    reads: *gold
  - name: a view
    sql: SELECT * FROM sales WHERE tier = 'gold'
    reads: *gold
  - name: a CTE
    sql: WITH gold AS (SELECT * FROM customers WHERE tier = 'gold') SELECT amount FROM orders JOIN gold USING (customerId)
    reads: *gold
  - name: a materialized CTE
    sql: >-
      WITH gold AS MATERIALIZED (SELECT * FROM customers WHERE tier = 'gold')
      SELECT amount FROM orders JOIN gold USING (customerId)
    reads: *gold
  - name: joins in the branches of UNION ALL
    sql: SELECT amount FROM sales WHERE orderId = 'o000007' UNION ALL SELECT amount FROM sales WHERE orderId = 'o000008'
    reads: { records: 4 }
  - name: keys pass into the branches of UNION ALL
    sql: >-
      SELECT u.* FROM (VALUES ('o000005'), ('o000006')) w(id)
      JOIN (SELECT orderId, amount FROM orders UNION ALL SELECT orderId, quantity FROM order_lines) u ON u.orderId = w.id
    reads: { records: 8 }
  - name: keys come from the branches of UNION ALL
    sql: >-
      SELECT amount FROM orders JOIN (SELECT customerId FROM customers WHERE tier = 'gold' UNION ALL SELECT 'c000001') u
      USING (customerId)
    reads: { expert: 25 }
  - name: wrapping subqueries
    sql: SELECT count(*), sum(amount) FROM (SELECT * FROM (SELECT * FROM sales) "Q1") "Q2" WHERE "Q2".tier = 'gold'
    reads: *gold
  - name: keys pass into a subquery grouped by them
    sql: >-
      SELECT c.name, t.total FROM customers c JOIN (SELECT customerId, sum(amount) AS total FROM orders GROUP BY 1) t
      USING (customerId) WHERE c.tier = 'gold'
    reads: *gold

  - name: keys from VALUES
    sql: SELECT name FROM (VALUES ('c000001'), ('c000002'), ('c000002'), ('none')) w(id) JOIN customers ON customerId = id
    reads: { records: 2 }
  - name: keys from unnest
    sql: SELECT amount FROM unnest($1::text[]) id JOIN orders ON orderId = id
    params: ["{o000001,o000002,o000002,NULL,none}"]
    reads: { records: 2, keys: 3 }
  - name: keys from a function
    sql: SELECT amount FROM generate_series(1, 150) n JOIN orders ON orderId = 'o' || lpad(n::text, 6, '0')
    reads: { records: 150 }
  - name: keys from a temporary table
    setup: [CREATE TEMP TABLE wanted (id text), "INSERT INTO wanted VALUES ('o000001'), ('o000002')"]
    sql: SELECT name FROM wanted JOIN orders ON orderId = id JOIN customers USING (customerId)
    reads: { records: 4 }
  - name: so many keys that a scan is cheaper
    sql: SELECT count(*), sum(amount) FROM customers JOIN orders USING (customerId)
    reads: { expert: 4200, requests: 200 }

  - name: the top rows are joined
    sql: >-
      SELECT c.name, o.amount FROM (SELECT * FROM customers ORDER BY points DESC LIMIT 10) c JOIN orders o USING (customerId)
    reads: { expert: 35 }
  - name: the top rows of a left join
    sql: >-
      SELECT c.points, o.orderId FROM customers c LEFT JOIN orders o USING (customerId)
      ORDER BY c.points DESC, o.orderId LIMIT 10
    reads: { expert: 15 }
  - name: a join with LIMIT and OFFSET
    sql: SELECT o.orderId, c.name FROM orders o JOIN customers c USING (customerId) LIMIT 5 OFFSET 20
    reads: { expert: 50 }
  - name: a join whose LIMIT is never reached
    sql: SELECT o.orderId FROM orders o JOIN customers c USING (customerId) WHERE o.amount + c.number < 20 LIMIT 500
    reads: { expert: 4200 }

  - name: EXPLAIN names the access paths and reads no records
    sql: EXPLAIN SELECT amount FROM orders JOIN customers USING (customerId) WHERE tier = 'gold'
    shows: [dynamodb.orders, byCustomer, opensearch.customers]
    reads: { records: 0, operations: { Scan: 0, Query: 0 } }
  - name: EXPLAIN ANALYZE reads what the statement would
    sql: EXPLAIN ANALYZE SELECT amount FROM orders JOIN customers USING (customerId) WHERE tier = 'gold'
    shows: [byCustomer, requests, records]
    reads: *gold
  - name: EXPLAIN as JSON
    sql: EXPLAIN (FORMAT JSON) SELECT amount FROM orders WHERE orderId = 'o000007'
    shows: ["{", GetItem]
    reads: { requests: 0 }
