# Twenty analytical questions over tables shaped like those of TPC-H. The benchmark times the same statements.
# An expert reads by key unless a scan takes fewer read units and far fewer requests. The bounds leave out small tables.
wholesale: { orders: 600 }
tiny: { page: 230, batch: 17 }

cases:
  - name: totals by carrier and return
    sql: |
      SELECT carrier, returned, count(*), sum(quantity), sum(price * (1 - discount)) AS net, avg(discount)
      FROM lines WHERE shipped_on <= '2030-10-01' GROUP BY 1, 2 ORDER BY 1, 2
    reads: { expert: "SELECT count(*) FROM lines" }
  - name: cheapest European offer for small brass parts
    sql: |
      WITH european AS (
        SELECT f.part_id, f.cost, s.name FROM offers f JOIN suppliers s USING (supplier_id)
        JOIN nations n USING (nation_id) JOIN regions r USING (region_id) WHERE r.name = 'Europe')
      SELECT p.part_id, e.name, e.cost FROM parts p JOIN european e USING (part_id)
      WHERE p.material = 'brass' AND p.size < 12 AND e.cost = (SELECT min(cost) FROM european WHERE part_id = p.part_id)
      ORDER BY 1, 2
    reads:
      expert: >
        SELECT (SELECT count(*) FROM parts WHERE material = 'brass' AND size < 12)
        + (SELECT count(*) FROM offers WHERE part_id IN (SELECT part_id FROM parts WHERE material = 'brass' AND size < 12))
        + (SELECT count(*) FROM suppliers)
  - name: largest open orders of shipyards
    sql: |
      SELECT o.order_id, o.placed_on, sum(l.price * (1 - l.discount)) AS net
      FROM customers c JOIN orders o USING (customer_id) JOIN lines l USING (order_id)
      WHERE c.segment = 'shipyards' AND o.status = 'open' GROUP BY o.order_id ORDER BY net DESC, 1 LIMIT 10
    reads:
      expert: >
        SELECT (SELECT count(*) FROM customers WHERE segment = 'shipyards')
        + (SELECT count(*) FROM orders WHERE customer_id IN (SELECT customer_id FROM customers WHERE segment = 'shipyards'))
        + (SELECT count(*) FROM lines JOIN orders USING (order_id) JOIN customers USING (customer_id)
          WHERE segment = 'shipyards' AND status = 'open')
  - name: orders of one quarter with a late line
    sql: |
      SELECT priority, count(*) FROM orders o WHERE placed_on >= '2028-04-01' AND placed_on < '2028-07-01'
      AND EXISTS (SELECT FROM lines l WHERE l.order_id = o.order_id AND l.received_on > l.promised_on)
      GROUP BY 1 ORDER BY 1
    reads:
      expert: >
        SELECT (SELECT count(*) FROM orders)
        + (SELECT count(*) FROM lines WHERE order_id IN (SELECT order_id FROM orders WHERE placed_on >= '2028-04-01' AND placed_on < '2028-07-01'))
  - name: domestic sales in Asia
    sql: |
      SELECT n.name, sum(l.price) FROM regions r, nations n, customers c, orders o, lines l, suppliers s
      WHERE r.name = 'Asia' AND n.region_id = r.region_id AND c.nation_id = n.nation_id AND o.customer_id = c.customer_id
      AND l.order_id = o.order_id AND s.supplier_id = l.supplier_id AND s.nation_id = c.nation_id GROUP BY 1 ORDER BY 1
    reads: { expert: "SELECT count(*) FROM lines" }
  - name: cost of small discounts in one year
    sql: |
      SELECT sum(price * discount) FROM lines
      WHERE shipped_on LIKE '2029-%' AND discount BETWEEN 0.02 AND 0.04 AND quantity < 20
    reads: { expert: "SELECT count(*) FROM lines" }
  - name: trade between two nations by year
    sql: |
      SELECT seller.name, buyer.name, left(l.shipped_on, 4) AS year, sum(l.price)
      FROM lines l JOIN orders o USING (order_id) JOIN customers c USING (customer_id) JOIN suppliers s USING (supplier_id)
      JOIN nations seller ON seller.nation_id = s.nation_id JOIN nations buyer ON buyer.nation_id = c.nation_id
      WHERE (seller.name, buyer.name) IN (('Japan', 'Peru'), ('Peru', 'Japan')) GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
    reads: { expert: "SELECT count(*) FROM lines" }
  - name: one nation's share of steel sales
    sql: |
      SELECT extract(year FROM o.placed_on::date) AS year,
        round(100 * sum(l.price) FILTER (WHERE n.name = 'Japan') / sum(l.price), 2) AS percent
      FROM parts p JOIN lines l USING (part_id) JOIN orders o USING (order_id) JOIN suppliers s USING (supplier_id)
      JOIN nations n USING (nation_id) WHERE p.material = 'steel' GROUP BY 1 ORDER BY 1
    reads:
      expert: >
        SELECT (SELECT count(*) FROM lines)
        + (SELECT count(*) FROM orders)
  - name: margin on valves by nation
    sql: |
      SELECT n.name, sum(l.price * (1 - l.discount) - f.cost * l.quantity) AS margin
      FROM lines l JOIN offers f USING (part_id, supplier_id) JOIN parts p USING (part_id)
      JOIN suppliers s USING (supplier_id) JOIN nations n USING (nation_id)
      WHERE p.name LIKE '%valve' GROUP BY 1 ORDER BY 1
    reads:
      expert: >
        SELECT (SELECT count(*) FROM parts WHERE name LIKE '%valve')
        + (SELECT count(*) FROM lines WHERE part_id IN (SELECT part_id FROM parts WHERE name LIKE '%valve'))
        + (SELECT count(*) FROM offers WHERE part_id IN (SELECT part_id FROM parts WHERE name LIKE '%valve'))
  - name: customers who returned the most
    sql: |
      SELECT c.name, n.name, sum(l.price) AS lost FROM lines l JOIN orders o USING (order_id)
      JOIN customers c USING (customer_id) JOIN nations n USING (nation_id)
      WHERE l.returned AND o.placed_on BETWEEN '2029-01-01' AND '2029-06-30' GROUP BY 1, 2 ORDER BY lost DESC, 1 LIMIT 20
    reads:
      expert: >
        SELECT (SELECT count(*) FROM orders)
        + (SELECT count(*) FROM lines WHERE order_id IN (SELECT order_id FROM orders WHERE placed_on BETWEEN '2029-01-01' AND '2029-06-30'))
  - name: parts that make up much of a nation's stock
    sql: |
      WITH held AS (
        SELECT f.part_id, f.cost * f.stock AS worth FROM offers f JOIN suppliers s USING (supplier_id)
        JOIN nations n USING (nation_id) WHERE n.name = 'Japan')
      SELECT part_id, sum(worth) FROM held GROUP BY 1 HAVING sum(worth) > (SELECT 2 * avg(worth) FROM held) ORDER BY 1
    reads: { expert: "SELECT count(*) FROM offers" }
  - name: late deliveries by carrier and urgency
    sql: |
      SELECT l.carrier, count(*) FILTER (WHERE o.priority IN ('urgent', 'high')) AS pressing, count(*) AS late
      FROM orders o JOIN lines l USING (order_id)
      WHERE l.carrier IN ('mail', 'sea') AND l.received_on > l.promised_on AND l.received_on >= '2030' GROUP BY 1 ORDER BY 1
    reads: { expert: "SELECT count(*) FROM lines" }
  - name: customers by their number of orders
    sql: |
      SELECT placed, count(*) FROM (
        SELECT c.customer_id, count(o.order_id) AS placed
        FROM customers c LEFT JOIN orders o ON o.customer_id = c.customer_id AND o.priority <> 'low' GROUP BY 1) t
      GROUP BY 1 ORDER BY 1
    reads:
      expert: >
        SELECT (SELECT count(*) FROM customers)
        + (SELECT count(*) FROM orders)
  - name: share of copper in one month
    sql: |
      SELECT round(100 * sum(CASE p.material WHEN 'copper' THEN l.price ELSE 0 END) / sum(l.price), 2)
      FROM lines l JOIN parts p USING (part_id) WHERE l.shipped_on >= '2029-09-01' AND l.shipped_on < '2029-10-01'
    reads: { expert: "SELECT count(*) FROM lines" }
  - name: best supplier of each year
    sql: |
      SELECT t.year, s.name, t.sold FROM suppliers s JOIN (
        SELECT supplier_id, left(shipped_on, 4) AS year, sum(price) AS sold,
          rank() OVER (PARTITION BY left(shipped_on, 4) ORDER BY sum(price) DESC) FROM lines GROUP BY 1, 2) t
      USING (supplier_id) WHERE t.rank = 1 ORDER BY 1, 2
    reads: { expert: "SELECT count(*) FROM lines" }
  - name: choice of suppliers without complaints
    sql: |
      SELECT p.brand, p.size, count(DISTINCT f.supplier_id) FROM parts p JOIN offers f USING (part_id)
      WHERE p.brand <> 'B3' AND p.size IN (2, 7, 11, 19)
      AND f.supplier_id NOT IN (SELECT supplier_id FROM suppliers WHERE remark LIKE '%complaints%')
      GROUP BY 1, 2 ORDER BY 1, 2
    reads:
      expert: >
        SELECT (SELECT count(*) FROM parts WHERE brand <> 'B3' AND size IN (2, 7, 11, 19))
        + (SELECT count(*) FROM offers WHERE part_id IN (SELECT part_id FROM parts WHERE brand <> 'B3' AND size IN (2, 7, 11, 19)))
        + (SELECT count(*) FROM suppliers)
  - name: unusually small lines of one brand
    sql: |
      SELECT count(*), sum(l.price) FROM parts p JOIN lines l USING (part_id) WHERE p.brand = 'B2' AND p.material = 'tin'
      AND l.quantity < (SELECT avg(quantity) / 2 FROM lines WHERE part_id = p.part_id)
    reads:
      expert: >
        SELECT (SELECT count(*) FROM parts WHERE brand = 'B2' AND material = 'tin')
        + (SELECT count(*) FROM lines WHERE part_id IN (SELECT part_id FROM parts WHERE brand = 'B2' AND material = 'tin'))
  - name: customers behind the bulkiest orders
    sql: |
      SELECT c.name, o.order_id, o.placed_on FROM orders o JOIN customers c USING (customer_id)
      WHERE o.order_id IN (SELECT order_id FROM lines GROUP BY 1 HAVING sum(quantity) > 200) ORDER BY 2 LIMIT 100
    reads: { expert: "SELECT count(*) FROM lines" }
  - name: suppliers who alone delayed an order
    sql: |
      SELECT s.name, count(*) FROM suppliers s JOIN lines l USING (supplier_id)
      WHERE s.nation_id IN (3, 8) AND l.received_on > l.promised_on
      AND EXISTS (SELECT FROM lines x WHERE x.order_id = l.order_id AND x.supplier_id <> l.supplier_id)
      AND NOT EXISTS (SELECT FROM lines x WHERE x.order_id = l.order_id AND x.supplier_id <> l.supplier_id
        AND x.received_on > x.promised_on)
      GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20
    reads: { expert: "SELECT count(*) FROM lines" }
  - name: wealthy customers who never ordered
    sql: |
      SELECT segment, count(*), sum(balance_cents) FROM customers c
      WHERE balance_cents > (SELECT avg(balance_cents) FROM customers WHERE balance_cents > 0)
      AND NOT EXISTS (SELECT FROM orders o WHERE o.customer_id = c.customer_id) GROUP BY 1 ORDER BY 1
    reads:
      expert: >
        SELECT (SELECT count(*) FROM customers)
        + (SELECT count(*) FROM orders)
