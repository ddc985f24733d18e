import asyncio
import io

import asyncpg
import pytest

import shop
from shop import ORDER, ORDERS, reads_at_most

AMOUNT = 'SELECT amount FROM dynamodb.orders WHERE "orderId" = $1'


def with_pool(size):
    def decorate(test):
        async def run():
            async with asyncpg.create_pool(shop.URL, min_size=size, max_size=size) as pool:
                await test(pool)

        return lambda: asyncio.run(run())

    return decorate


@with_pool(1)
async def test_lists_tables_columns_and_keys(pool):
    with reads_at_most(0):
        assert [tuple(row) for row in await pool.fetch(shop.LIST_TABLES)] == shop.TABLES
        assert [tuple(row) for row in await pool.fetch(shop.LIST_COLUMNS)] == shop.LINE_COLUMNS


@with_pool(1)
async def test_prepares_without_reading_and_then_joins(pool):
    async with pool.acquire() as connection:
        with reads_at_most(0):
            statement = await connection.prepare(shop.revenue_of_tier("$1"))
        assert [column.type.name for column in statement.get_attributes()] == ["text", "numeric"]
        # Postgres considers a generic plan from the sixth run on.
        for _ in range(8):
            with reads_at_most(shop.GOLD_RECORDS):
                assert dict(await statement.fetch("gold")) == shop.GOLD_REVENUE


@with_pool(1)
async def test_previews(pool):
    with reads_at_most(shop.PREVIEW):
        assert len(await pool.fetch("SELECT * FROM opensearch.customers LIMIT $1", 10)) == 10


@with_pool(1)
async def test_gets_by_an_array_of_keys(pool):
    keys = list(ORDERS)[:30]
    with reads_at_most(len(keys)):
        rows = await pool.fetch('SELECT "orderId", amount FROM dynamodb.orders WHERE "orderId" = ANY($1)', keys)
    assert dict(rows) == {key: ORDERS[key]["amount"] for key in keys}


@with_pool(1)
async def test_introspects_a_type_that_it_does_not_know(pool):
    row = await pool.fetchval('SELECT o FROM dynamodb.orders o WHERE "orderId" = $1', ORDER["orderId"])
    assert row["amount"] == ORDER["amount"]


@with_pool(8)
async def test_gets_by_key_on_many_connections(pool):
    keys = list(ORDERS)[:100]
    with reads_at_most(len(keys)):
        amounts = await asyncio.gather(*(pool.fetchval(AMOUNT, key) for key in keys))
    assert amounts == [ORDERS[key]["amount"] for key in keys]


@with_pool(1)
async def test_cursor_streams(pool):
    async with pool.acquire() as connection, connection.transaction(isolation="repeatable_read", readonly=True):
        keys = [row[0] async for row in connection.cursor('SELECT "orderId" FROM dynamodb.orders', prefetch=200)]
    assert sorted(keys) == sorted(ORDERS)


@with_pool(1)
async def test_fetchrow_does_not_scan(pool):
    with reads_at_most(len(ORDERS) // 2):
        assert (await pool.fetchrow("SELECT * FROM dynamodb.orders"))["orderId"] in ORDERS


@with_pool(1)
async def test_copies_a_table(pool):
    output = io.BytesIO()
    status = await pool.copy_from_table("orders", schema_name="dynamodb", columns=["orderId"], output=output)
    assert status == f"COPY {len(ORDERS)}"
    assert sorted(output.getvalue().decode().split()) == sorted(ORDERS)


@with_pool(1)
async def test_pool_resets_a_connection_and_keeps_it(pool):
    async with pool.acquire() as connection:
        backend = connection.get_server_pid()
        zone = await connection.fetchval("SHOW TimeZone")
        await connection.execute("SET TimeZone = 'Asia/Tokyo'; DECLARE kept CURSOR WITH HOLD FOR SELECT 1")
    async with pool.acquire() as connection:
        assert connection.get_server_pid() == backend
        assert await connection.fetchval("SHOW TimeZone") == zone
        with pytest.raises(asyncpg.InvalidCursorNameError):
            await connection.execute("FETCH kept")


@with_pool(1)
async def test_goes_on_after_an_error_and_a_timeout(pool):
    async with pool.acquire() as connection:
        with pytest.raises(asyncpg.UndefinedTableError):
            await connection.fetch("SELECT * FROM dynamodb.nothing")
        with pytest.raises(TimeoutError):
            await connection.fetch("SELECT count(*) FROM (SELECT generate_series(1, 1e12::bigint)) s", timeout=0.3)
        assert await connection.fetchval(AMOUNT, ORDER["orderId"], timeout=30) == ORDER["amount"]
