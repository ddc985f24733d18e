version: 1
log_level: warn
server:
  tls: { cert_file: tls/cert.pem, key_file: /keys/key.pem }
  metrics_port: 9187
limits: { max_records: 5000, max_seconds: unlimited }
roles:
  analyst:
    grants:
      - dynamodb
      - opensearch.logs-*.old
      - { table: dynamodb.orders, columns: [orderId, amount] }
    limits: { max_records: 100 }
    ceilings: { max_records: 1000, max_disk_mb: 10 }
    per_hour: { records: 50000 }
    scans: false
    refresh: true
  nobody:
users:
  ida: { role: analyst, password: "${VERIFIER}" }
  __proto__: { role: nobody, password: "${VERIFIER}" }
schemas:
  dynamodb:
    store: dynamodb
    region: eu-west-1
    role_arn: arn:aws:iam::123456789012:role/reader
    external_id: shop
    capacity_share: 0.25
    max_read_units_per_second: 400
  opensearch:
    store: opensearch
    url: https://127.0.0.1:9200
    ca_file: ca.pem
    retry_seconds: 0
    aws: { service: aoss, region: eu-north-1, profile: search }
