from datetime import datetime

import psycopg
import pytest
from psycopg import errors
from psycopg.rows import dict_row

import shop
from shop import BUYER, ORDER, ORDERS, reads_at_most

AMOUNT = 'SELECT amount FROM dynamodb.orders WHERE "orderId" = %s'
AMOUNTS = {key: order["amount"] for key, order in ORDERS.items()}


@pytest.fixture
def connection():
    with psycopg.connect(shop.URL) as opened:
        yield opened


def test_lists_tables_columns_and_keys(connection):
    with reads_at_most(0):
        assert connection.execute(shop.LIST_TABLES).fetchall() == shop.TABLES
        assert connection.execute(shop.LIST_COLUMNS).fetchall() == shop.LINE_COLUMNS


def test_previews(connection):
    with reads_at_most(shop.PREVIEW):
        assert len(connection.execute("SELECT * FROM dynamodb.orders LIMIT %s", [10]).fetchall()) == 10


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_joins(connection, placeholder):
    with reads_at_most(shop.GOLD_RECORDS):
        assert dict(connection.execute(shop.revenue_of_tier(placeholder), ["gold"]).fetchall()) == shop.GOLD_REVENUE


def test_gets_by_key_before_and_after_it_prepares(connection):
    for key in list(ORDERS)[:15]:
        with reads_at_most(1):
            assert connection.execute(AMOUNT, [key]).fetchall() == [(AMOUNTS[key],)]


def test_binary_parameters_and_results(connection):
    joined = datetime.fromisoformat(BUYER["joinedAt"])
    query = 'SELECT * FROM opensearch.customers WHERE "joinedAt" = %b AND points = %b AND tier = ANY(%b)'
    with reads_at_most(1), connection.cursor(binary=True, row_factory=dict_row) as cursor:
        [row] = cursor.execute(query, [joined, BUYER["points"], [BUYER["tier"], "none"]])
    assert {name: row[name] for name in BUYER} == {**BUYER, "joinedAt": joined}


def test_pipeline(connection):
    keys = list(ORDERS)[:40]
    with reads_at_most(len(keys)), connection.pipeline():
        cursors = [connection.execute(AMOUNT, [key]) for key in keys]
    assert [cursor.fetchone()[0] for cursor in cursors] == [AMOUNTS[key] for key in keys]


def test_pipeline_goes_on_after_an_error(connection):
    connection.autocommit = True

    def fail_midway(pipeline):
        connection.execute("SELECT amount / 0 FROM dynamodb.orders LIMIT 1")
        connection.execute(AMOUNT, ["o000001"])
        pipeline.sync()

    with pytest.raises(errors.DivisionByZero), connection.pipeline() as pipeline:
        fail_midway(pipeline)
    with connection.pipeline():
        assert connection.execute(AMOUNT, [ORDER["orderId"]]).fetchone() == (ORDER["amount"],)


@pytest.mark.parametrize("withhold", [False, True])
def test_named_cursor_streams(connection, withhold):
    with connection.cursor("everything", withhold=withhold) as cursor:
        cursor.execute('SELECT "orderId", amount FROM dynamodb.orders WHERE amount > %s', [0])
        first = cursor.fetchmany(10)
        if withhold:
            connection.commit()
        assert connection.execute(AMOUNT, [ORDER["orderId"]]).fetchone() == (ORDER["amount"],)
        assert sorted([*first, *cursor]) == sorted(AMOUNTS.items())


def test_named_cursor_reads_as_it_is_fetched(connection):
    with reads_at_most(len(ORDERS) // 2), connection.cursor("beginning") as cursor:
        assert len(cursor.execute("SELECT * FROM dynamodb.orders").fetchmany(10)) == 10


def test_named_cursor_scrolls(connection):
    with connection.cursor("both_ways", scrollable=True) as cursor:
        rows = cursor.execute("SELECT name FROM opensearch.customers").fetchall()
        cursor.scroll(5, mode="absolute")
        assert cursor.fetchmany(3) == rows[5:8]


def test_streams_row_by_row(connection):
    assert sorted(connection.cursor().stream('SELECT "orderId", amount FROM orders')) == sorted(AMOUNTS.items())


@pytest.mark.parametrize("form", ["text", "binary"])
def test_copies_a_table(connection, form):
    with connection.cursor().copy(f'COPY dynamodb.orders ("orderId", amount) TO STDOUT (FORMAT {form})') as copy:
        copy.set_types(["text", "numeric"])
        assert sorted(copy.rows()) == sorted(AMOUNTS.items())


def test_copies_a_join_as_csv(connection):
    statement = f"COPY ({shop.revenue_of_tier('%s')} ORDER BY 1) TO STDOUT (FORMAT csv, HEADER)"
    with reads_at_most(shop.GOLD_RECORDS), connection.cursor().copy(statement, ["gold"]) as copy:
        header, *lines = b"".join(copy).decode().splitlines()
    assert header == "country,revenue"
    assert [(line[:2], float(line[3:])) for line in lines] == [
        (country, float(revenue)) for country, revenue in sorted(shop.GOLD_REVENUE.items())
    ]


def test_goes_on_after_an_error(connection):
    with pytest.raises(errors.UndefinedColumn) as caught:
        connection.execute("SELECT nothing FROM dynamodb.orders")
    assert caught.value.diag.statement_position == "8"
    with pytest.raises(errors.InFailedSqlTransaction):
        connection.execute("SELECT 1")
    connection.rollback()
    with connection.transaction():
        with pytest.raises(errors.DivisionByZero), connection.transaction():
            connection.execute("SELECT points / 0 FROM opensearch.customers")
        assert connection.execute(AMOUNT, [ORDER["orderId"]]).fetchone() == (ORDER["amount"],)
