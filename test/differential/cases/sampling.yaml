# Attributes that discovery does not come upon.
dynamodb:
  baskets:
    key: { pk: S, n: N }
    items: [{ pk: p, n: 1 }, { pk: p, n: 2 }, { pk: p, n: 3, coupon: TEN }]

config:
  dynamodb:
    sample_size: 2
    tables:
      baskets: {}
      declared: { source: baskets, columns: { coupon: text } }

cases:
  - name: an attribute that the sample missed is within reach
    sql: >-
      SELECT n, found.coupon FROM dynamodb.baskets b, coalesce(to_jsonb(b)->>'coupon', b._extra->>'coupon') found(coupon)
      WHERE found.coupon IS NOT NULL
    rows: [3|TEN]
  - name: an attribute that the sample missed can be declared
    sql: SELECT n, coupon FROM dynamodb.declared WHERE coupon IS NOT NULL
    rows: [3|TEN]
  - name: the error for an unknown column points to _extra
    sql: SELECT voucher FROM dynamodb.baskets
    error: "42703"
    mentions: [_extra]
