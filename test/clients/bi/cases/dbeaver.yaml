cases:
  - name: opens a table's first page
    sql: SELECT x.* FROM dynamodb.orders x LIMIT 200
    reads: { expert: 200 }
  - name: sorts by a column and turns the page
    sql: SELECT x.* FROM opensearch.customers x ORDER BY x.points DESC LIMIT 50 OFFSET 50
    reads: { expert: 100 }
  - name: counts the rows
    sql: SELECT COUNT(*) FROM opensearch.customers x
    reads: { records: 0 }
  - name: offers a column's values as a filter
    sql: SELECT tier, count(*) FROM opensearch.customers GROUP BY tier ORDER BY 2 DESC LIMIT 200
    reads: { expert: 0 }
  - name: follows a reference
    sql: SELECT x.* FROM opensearch.customers x WHERE ("customerId" = 'c000002')
    reads: { records: 1 }
