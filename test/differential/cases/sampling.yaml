# Attributes that discovery does not come upon.
dynamodb:
  baskets:
    key: { pk: S, n: N }
    items: [{ pk: p, n: 1 }, { pk: p, n: 2 }, { pk: p, n: 3, coupon: TEN }]
  parcels:
    key: { pk: S, n: N }
    items: [{ pk: p, n: 1, state: held }, { pk: p, n: 2, state: sent }, { pk: p, n: 3, state: [[held]] }]
  crates:
    key: { pk: S, n: N }
    items: [{ pk: p, n: 1, carrier: rail }, { pk: p, n: 2, carrier: road }, { pk: p, n: 3, carrier: { name: rail } }]

config:
  dynamodb:
    sample_size: 2
    tables:
      baskets: {}
      crates: { columns: { carrier: text } }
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
  - name: a count includes a value outside the sample that converts
    sql: SELECT count(*) FROM dynamodb.parcels WHERE state = 'held'
    rows: [2]
  - name: a count fails on a value outside the sample that does not fit its declared type
    sql: SELECT count(*) FROM dynamodb.crates WHERE carrier = 'rail'
    error: "22000"
    mentions: [carrier, n = 3]
