import importlib
import io
import os
import sys

import django
import pytest
from django.conf import settings
from django.core.management import call_command
from django.core.paginator import Paginator
from django.db import DataError, connection, transaction
from django.db.models import F, Sum

import shop
from shop import BUYER, ORDER, ORDERS, reads_at_most

EDITS = {
    # inspectdb writes the columns of a composite key where the fields belong.
    "CompositePrimaryKey('orderId', ": "CompositePrimaryKey('orderid', ",
    # It ignores foreign keys between schemas.
    "TextField(db_column='customerId', blank": (
        "ForeignKey('Customers', models.DO_NOTHING, to_field='customerid', db_column='customerId', blank"
    ),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The module that inspectdb writes, with the two edits that it needs on any Postgres."""
    app = tmp_path_factory.mktemp("project") / "inspected"
    app.mkdir()
    sys.path.append(str(app.parent))
    # libpq takes the rest of the address from the environment.
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}
    settings.configure(DATABASES={"default": database}, INSTALLED_APPS=[app.name], TIME_ZONE="UTC")
    django.setup()
    # It learns the types of each table from one row.
    with reads_at_most(len(shop.TABLES)):
        call_command("inspectdb", stdout=(output := io.StringIO()))
    source = output.getvalue()
    for written, wanted in EDITS.items():
        assert source.count(written) == 1, source
        source = source.replace(written, wanted)
    (app / "models.py").write_text(source)
    importlib.invalidate_caches()
    yield importlib.import_module("inspected.models")
    connection.close()


def test_inspectdb_finds_tables_keys_and_relations(models):
    found = django.apps.apps.all_models["inspected"].values()
    assert sorted(model._meta.db_table for model in found) == sorted(table for _, table in shop.TABLES)
    assert [field.column for field in models.OrderLines._meta.pk_fields] == ["orderId", "line"]
    assert models.OrderLines._meta.get_field("orderid").related_model is models.Orders


def test_previews(models):
    with reads_at_most(shop.PREVIEW):
        assert len(models.Orders.objects.all()[:21]) == 21


def test_gets_by_primary_key(models):
    with reads_at_most(3):
        assert models.Orders.objects.get(pk=ORDER["orderId"]).shipping == ORDER["shipping"]
        assert models.OrderLines.objects.get(pk=("o000000", 9)).sku == shop.LINES[8]["sku"]
        assert models.Customers.objects.get(pk=BUYER["_id"]).name == BUYER["name"]


def test_pages(models):
    best = sorted(shop.CUSTOMERS.values(), key=lambda customer: -customer["points"])
    with reads_at_most(shop.PREVIEW):
        page = Paginator(models.Customers.objects.order_by("-points"), 20).page(2)
        assert page.paginator.count == len(best)
        assert [customer.name for customer in page] == [customer["name"] for customer in best[20:40]]


def test_follows_a_relation(models):
    for orders in models.Orders.objects, models.Orders.objects.select_related("customerid"):
        with reads_at_most(2):
            assert orders.get(pk=ORDER["orderId"]).customerid.name == BUYER["name"]


def test_prefetches(models):
    with reads_at_most(shop.GOLD_RECORDS):
        customers = models.Customers.objects.filter(tier="gold").prefetch_related("orders_set")
        keys = sorted(order.pk for customer in customers for order in customer.orders_set.all())
    assert keys == [order["orderId"] for order in shop.GOLD_ORDERS]


def test_joins(models):
    orders = models.Orders.objects.filter(customerid__tier="gold")
    with reads_at_most(shop.GOLD_RECORDS):
        assert dict(orders.values_list("customerid__country").annotate(Sum("amount"))) == shop.GOLD_REVENUE


def test_streams(models):
    assert sorted(order.pk for order in models.Orders.objects.iterator(chunk_size=500)) == sorted(ORDERS)


def test_goes_on_after_an_error(models):
    with transaction.atomic():
        with pytest.raises(DataError, match="division by zero"), transaction.atomic():
            list(models.Customers.objects.annotate(ratio=F("points") / 0))
        assert models.Orders.objects.get(pk=ORDER["orderId"]).amount == ORDER["amount"]
