import pandas as pd
import pytest
from sqlalchemy import create_engine, text

import shop
from shop import BUYER, ORDERS, reads_at_most


@pytest.fixture
def connection():
    engine = create_engine(shop.SQLALCHEMY_URL)
    with engine.connect() as opened:
        yield opened
    engine.dispose()


def test_previews(connection):
    with reads_at_most(shop.PREVIEW):
        assert len(pd.read_sql("SELECT * FROM dynamodb.orders LIMIT 10", connection)) == 10


def test_joins(connection):
    with reads_at_most(shop.GOLD_RECORDS):
        frame = pd.read_sql(text(shop.revenue_of_tier(":tier")), connection, "country", params={"tier": "gold"})
    assert frame["revenue"].to_dict() == shop.as_floats(shop.GOLD_REVENUE)


def test_reads_a_table_with_its_types(connection):
    frame = pd.read_sql_table("customers", connection, schema="opensearch", index_col="customerId")
    assert len(frame) == len(shop.CUSTOMERS)
    assert frame["points"].dtype == "int64"
    assert frame.at[BUYER["customerId"], "joinedAt"] == pd.Timestamp(BUYER["joinedAt"])
    assert frame.at[BUYER["customerId"], "address"] == BUYER["address"]


def test_streams_chunks(connection):
    streaming = connection.execution_options(stream_results=True)
    chunks = list(pd.read_sql_query("SELECT * FROM dynamodb.orders", streaming, chunksize=1000))
    assert len(chunks) == len(ORDERS) / 1000
    assert sorted(pd.concat(chunks)["orderId"]) == sorted(ORDERS)


def test_goes_on_after_an_error(connection):
    with pytest.raises(pd.errors.DatabaseError, match="nothing"):
        pd.read_sql("SELECT nothing FROM dynamodb.orders", connection)
    connection.rollback()
    with reads_at_most(1):
        frame = pd.read_sql("SELECT name FROM opensearch.customers WHERE _id = %s", connection, params=(BUYER["_id"],))
    assert list(frame["name"]) == [BUYER["name"]]
