import pytest
from sqlalchemy import exc, func, inspect, select, text
from sqlalchemy.orm import joinedload, lazyload, selectinload, subqueryload

import shop
from shop import BUYER, ORDER, ORDERS, reads_at_most

pytest_plugins = ["sqlalchemy_fixtures"]


def test_inspects(engine):
    with reads_at_most(0):
        inspector = inspect(engine)
        schemas = [name for name in inspector.get_schema_names() if name != "information_schema"]
        assert sorted((name, table) for name in schemas for table in inspector.get_table_names(name)) == shop.TABLES
        types = {column["name"]: str(column["type"]) for column in inspector.get_columns("customers", "opensearch")}
        assert types.items() >= {"points": "BIGINT", "joinedAt": "TIMESTAMP", "address": "JSONB"}.items()
        assert inspector.get_pk_constraint("order_lines", "dynamodb")["constrained_columns"] == ["orderId", "line"]
        [key] = inspector.get_foreign_keys("orders", "dynamodb", postgresql_ignore_search_path=True)
        assert (key["referred_schema"], key["referred_table"]) == ("opensearch", "customers")
        assert key["constrained_columns"] == key["referred_columns"] == ["customerId"]
        assert "DynamoDB" in inspector.get_table_comment("orders", "dynamodb")["text"]


def test_previews(session, models):
    with reads_at_most(shop.PREVIEW):
        assert len(session.scalars(select(models.orders).limit(10)).all()) == 10


def test_gets_by_primary_key(session, models):
    with reads_at_most(3):
        assert session.get(models.orders, ORDER["orderId"]).shipping == ORDER["shipping"]
        assert session.get(models.order_lines, ("o000000", 9)).sku == shop.LINES[8]["sku"]
        assert session.get(models.customers, BUYER["_id"]).name == BUYER["name"]


@pytest.mark.parametrize("loader", [lazyload, joinedload, selectinload, subqueryload])
def test_loads_the_customer_of_an_order(session, models, loader):
    with reads_at_most(3):
        order = session.get(models.orders, ORDER["orderId"], options=[loader(models.orders.customers)])
        assert order.customers.name == BUYER["name"]


@pytest.mark.parametrize("loader", [lazyload, joinedload, selectinload, subqueryload])
def test_loads_the_orders_of_customers(session, models, loader):
    customers = models.customers
    query = select(customers).filter_by(tier="gold").order_by(customers.number).limit(20)
    with reads_at_most(shop.GOLD_RECORDS + 10):
        found = session.scalars(query.options(loader(customers.orders_collection))).unique()
        keys = sorted(order.orderId for customer in found for order in customer.orders_collection)
    assert keys == [order["orderId"] for order in shop.GOLD_ORDERS]


def test_joins(session, models):
    query = (
        select(models.customers.country, func.sum(models.orders.amount))
        .join_from(models.orders, models.customers)
        .where(models.customers.tier == "gold")
        .group_by(models.customers.country)
    )
    with reads_at_most(shop.GOLD_RECORDS):
        assert dict(session.execute(query).all()) == shop.GOLD_REVENUE


def test_filters_by_a_relation(session, models):
    query = select(models.orders.orderId).where(models.orders.customers.has(tier="gold"))
    with reads_at_most(shop.GOLD_RECORDS):
        assert sorted(session.scalars(query)) == [order["orderId"] for order in shop.GOLD_ORDERS]


def test_counts_in_the_store(session, models):
    with reads_at_most(1):
        assert session.query(models.customers).count() == len(shop.CUSTOMERS)


def test_streams(session, models):
    orders = session.scalars(select(models.orders).execution_options(yield_per=500))
    assert sorted(order.orderId for order in orders) == sorted(ORDERS)


def test_goes_on_after_an_error(session, models):
    with pytest.raises(exc.ProgrammingError, match="nothing"), session.begin_nested():
        session.execute(text("SELECT nothing FROM dynamodb.orders"))
    assert session.get(models.orders, ORDER["orderId"]).amount == ORDER["amount"]
