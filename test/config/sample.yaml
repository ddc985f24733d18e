version: 1
server:
  host: 127.0.0.1
  port: 6432
  password: ${SERVER_PASSWORD}
  allow_plaintext: false
  workers: 2
refresh_seconds: 60
schemas:
  shop:
    store: dynamodb
    region: eu-west-1
    exclude: ["tmp-*"]
    sample_size: 50
    tables:
      orders:
        source: ${STAGE}-Orders
        flatten: true
        columns:
          placedAt: { type: timestamptz, path: meta.placedAt, format: epoch_seconds }
          firstSku: { type: text, path: "lines[0].sku" }
          größe: { type: numeric, path: [a.b, 1, "2"] }
          tags: text[]
      user_orders:
        source: app
        keys: { pk: "USER#{userId}", sk: "ORDER#{orderId}" }
  search:
    store: opensearch
    url: http://127.0.0.1:9200
    tables:
      logs-*:
views:
  revenue: SELECT sum(amount) FROM orders
