import json
import os
from collections import Counter

import pytest
import requests

import shop
from screenshot import save_screenshot
from shop import CUSTOMERS, ORDER, ORDERS, reads_at_most

JOIN = """SELECT o."orderId", o.amount, o.status, c.country, c.tier, c."joinedAt"
FROM dynamodb.orders o JOIN opensearch.customers c ON o."customerId" = c."customerId" """
REVENUE = {"expressionType": "SIMPLE", "aggregate": "SUM", "column": {"column_name": "amount"}, "label": "revenue"}


@pytest.fixture(scope="module")
def database(superset):
    settings = {"database_name": "pgspan", "sqlalchemy_uri": shop.URL}
    with reads_at_most(0):
        superset.post("database/test_connection/", **settings)
        return superset.post("database/", **settings)["id"]


@pytest.fixture(scope="module")
def joined(superset, database):
    with reads_at_most(shop.PREVIEW):
        return superset.post("dataset/", database=database, schema="dynamodb", table_name="sales", sql=JOIN)["id"]


@pytest.fixture(scope="module")
def customers(superset, database):
    with reads_at_most(0):
        return superset.post("dataset/", database=database, schema="opensearch", table_name="customers")["id"]


@pytest.fixture
def sql_lab(superset, database):
    return lambda sql, limit: superset.post("sqllab/execute/", database_id=database, sql=sql, queryLimit=limit)["data"]


def chart_data(superset, dataset, **query):
    answer = superset.post("chart/data", datasource={"id": dataset, "type": "table"}, queries=[query])
    return answer["result"][0]["data"]


def test_browses(superset, database):
    with reads_at_most(0):
        assert {"dynamodb", "opensearch"} <= set(superset.get(f"database/{database}/schemas/")["result"])
        tables = superset.get(f"database/{database}/tables/", q="(schema_name:dynamodb)")["result"]
        orders = superset.get(f"database/{database}/table_metadata/", schema="dynamodb", name="orders")
    assert [table["value"] for table in tables] == ["order_lines", "orders"]
    assert {column["name"] for column in orders["columns"]} == {*ORDER, "_extra"}
    # Superset blanks the primary key in this answer, whatever the server.
    assert [key["referred_table"] for key in orders["foreignKeys"]] == ["customers"]


def test_previews(superset, database, sql_lab):
    preview = superset.get(f"database/{database}/table_metadata/", schema="dynamodb", name="orders")["selectStar"]
    with reads_at_most(shop.PREVIEW):
        assert len(sql_lab(preview, 100)) == 100


def test_fetches_a_large_result(sql_lab):
    assert sorted(row["orderId"] for row in sql_lab(JOIN, 10_000)) == sorted(ORDERS)


def test_goes_on_after_an_error(sql_lab):
    with pytest.raises(requests.HTTPError, match="COLUMN_DOES_NOT_EXIST_ERROR"):
        sql_lab("SELECT nothing FROM dynamodb.orders", 100)
    with reads_at_most(1):
        rows = sql_lab(f"""SELECT status FROM dynamodb.orders WHERE "orderId" = '{ORDER["orderId"]}'""", 100)
    assert rows == [{"status": ORDER["status"]}]


def test_offers_the_values_of_a_filter(superset, customers):
    with reads_at_most(1):
        values = superset.get(f"datasource/table/{customers}/column/tier/values/")["result"]
    assert sorted(values) == ["basic", "gold", "silver"]


def test_counts_by_month_within_a_time_range(superset, customers):
    month = {"columnType": "BASE_AXIS", "sqlExpression": "joinedAt", "label": "joinedAt", "timeGrain": "P1M"}
    spring = {"col": "joinedAt", "op": "TEMPORAL_RANGE", "val": "2030-03-01 : 2030-06-01"}
    months = Counter(customer["joinedAt"][:7] for customer in CUSTOMERS.values())
    counts = [months["2030-03"], months["2030-04"], months["2030-05"]]
    with reads_at_most(sum(counts)):
        rows = chart_data(superset, customers, columns=[month], metrics=["count"], filters=[spring])
    assert [row["count"] for row in sorted(rows, key=lambda row: row["joinedAt"])] == counts


def test_filters_a_chart_of_the_join(superset, joined):
    gold = {"col": "tier", "op": "IN", "val": ["gold"]}
    with reads_at_most(shop.GOLD_RECORDS):
        rows = chart_data(superset, joined, columns=["country"], metrics=[REVENUE], filters=[gold])
    assert {row["country"]: row["revenue"] for row in rows} == shop.as_floats(shop.GOLD_REVENUE)


def test_saves_and_draws_a_chart_of_the_join(superset, joined):
    form = {
        "viz_type": "echarts_timeseries_bar",
        "x_axis": "country",
        "metrics": [REVENUE],
        "groupby": ["status"],
        "stack": "Stack",
    }
    query = {"columns": ["country"], "metrics": [REVENUE]}
    chart = superset.post(
        "chart/",
        slice_name="Revenue (DynamoDB) by country (OpenSearch)",
        viz_type=form["viz_type"],
        datasource_id=joined,
        datasource_type="table",
        params=json.dumps(form),
        query_context=json.dumps({"datasource": {"id": joined, "type": "table"}, "queries": [query]}),
    )["id"]
    with reads_at_most(len(ORDERS) + len(CUSTOMERS)):
        rows = superset.get(f"chart/{chart}/data/")["result"][0]["data"]
    assert {row["country"]: row["revenue"] for row in rows} == shop.as_floats(shop.revenue_by_country(ORDERS.values()))

    if path := os.environ.get("PGSPAN_TEST_SCREENSHOT"):
        save_screenshot(superset, chart, path)
