# The headline figures, on tables large enough that reading them whole would show. 60 customers are gold.
shop: { customers: 12000, orders: 20000 }
tiny: { page: 1700, batch: 37 }

cases:
  - name: revenue by country
    sql: |
      SELECT c.country, COUNT(*) AS orders, SUM(o.amount) AS revenue
      FROM dynamodb.orders o JOIN opensearch.customers c ON o.customerId = c.customerId
      GROUP BY c.country;
    reads: { records: 32000 }
  - name: five rows of the join
    sql: SELECT * FROM dynamodb.orders o JOIN opensearch.customers c ON o.customerId = c.customerId LIMIT 5
    reads: { records: 302 }
  - name: the orders of gold customers
    sql: SELECT o.orderId, c.name FROM dynamodb.orders o JOIN opensearch.customers c USING (customerId) WHERE tier = 'gold'
    reads: { records: 399 }
  - name: count by country
    sql: SELECT country, count(*) FROM opensearch.customers GROUP BY country
    reads: { records: 0 }
  - name: more groups than one page of buckets
    sql: SELECT count(*), max(n) FROM (SELECT customerId, count(*) AS n FROM opensearch.customers GROUP BY 1) g
    rows: [12000|1]
  - name: the top ten
    sql: SELECT name, points FROM opensearch.customers ORDER BY points DESC LIMIT 10
    reads: { records: 20 }
  - name: an OFFSET past the result window
    sql: SELECT number FROM opensearch.customers ORDER BY number LIMIT 2 OFFSET 11000
    rows: [11000, 11001]
