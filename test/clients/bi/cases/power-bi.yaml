cases:
  - name: previews a table
    sql: select "$Table"."orderId" as "orderId", "$Table"."amount" as "amount" from "dynamodb"."orders" "$Table" limit 200
    reads: { expert: 200 }
  - name: previews an index in the order of its key
    sql: select "$Ordered"."_id", "$Ordered"."name" from (select "_id", "name" from "opensearch"."customers" "$Table") "$Ordered" order by "$Ordered"."_id" limit 200
    reads: { expert: 200 }
  - name: learns the columns of a native query
    sql: select * from (select amount from dynamodb.orders) "_" limit 0
    reads: { requests: 0 }
  - name: aggregates a visual through nested subqueries
    sql: |
      select "_"."country", "_"."a0" from (
        select "rows"."country" as "country", sum(cast("rows"."points" as decimal)) as "a0" from (
          select "_"."country", "_"."points" from "opensearch"."customers" "_" where "_"."tier" in ('basic', 'silver')) "rows"
        group by "country") "_"
      where not "_"."a0" is null limit 1000001
    reads: { expert: 0 }
  - name: fills a slicer, with nulls first
    sql: |
      select "_"."tier" from (
        select "tier", case when "tier" is not null then "tier" else '' end as "t0_0", case when "tier" is null then 0 else 1 end as "t1_0"
        from (select "rows"."tier" from "opensearch"."customers" "rows" group by "tier") "_") "_"
      order by "_"."t0_0", "_"."t1_0" limit 101
    reads: { expert: 0 }
  - name: counts distinct values, null among them
    sql: select count(distinct("rows"."country")) + max(case when "rows"."country" is null then 1 else 0 end) as "a0" from "opensearch"."customers" "rows"
  - name: refreshes one partition
    sql: |
      select "_"."name" from "opensearch"."customers" "_"
      where "_"."joinedAt" >= timestamp '2030-06-01 00:00:00' and "_"."joinedAt" < timestamp '2030-06-08 00:00:00'
    reads: { expert: "SELECT count(*) FROM customers WHERE joinedAt BETWEEN '2030-06-01' AND '2030-06-08'" }
  - name: merges two tables, matching nulls
    sql: |
      select "$Outer"."amount", "$Inner"."name" from (select * from "dynamodb"."orders" "_" where "_"."orderId" = 'o000007' and "_"."orderId" is not null) "$Outer"
      left outer join "opensearch"."customers" "$Inner"
        on ("$Outer"."customerId" = "$Inner"."customerId" or "$Outer"."customerId" is null and "$Inner"."customerId" is null)
    reads: { expert: 2 }
