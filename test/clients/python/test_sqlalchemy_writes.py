from datetime import UTC, datetime
from decimal import Decimal

import pytest
from sqlalchemy import exc
from sqlalchemy.orm import Session

from shop import BUYER, ORDER, reads_at_most

pytest_plugins = ["sqlalchemy_fixtures"]

JOINED = datetime(2031, 2, 3, tzinfo=UTC)


@pytest.fixture
def committed(engine):
    """Some attributes of a row as another connection sees them, or None if it sees no such row."""

    def look(model, key, names):
        with Session(engine) as other:
            found = other.get(model, key)
            return found and {name: getattr(found, name) for name in names}

    return look


@pytest.mark.parametrize(
    ("name", "key", "fields", "change"),
    [
        ("orders", "orderId", {"amount": Decimal("12.5"), "shipping": {"days": 2}}, {"amount": Decimal(13)}),
        ("customers", "_id", {"name": "New", "points": 5, "joinedAt": JOINED}, {"name": "Renamed"}),
    ],
)
def test_creates_reads_updates_and_deletes_by_key(models, session, committed, name, key, fields, change):
    model = models[name]
    with reads_at_most(20):
        session.add(model(**{key: "new"}, **fields))
        session.commit()
        assert committed(model, "new", fields) == fields

        session.add(model(**{key: "new"}))
        with pytest.raises(exc.IntegrityError):
            session.commit()
        session.rollback()

        row = session.get(model, "new")
        for attribute, value in change.items():
            setattr(row, attribute, value)
        session.commit()
        assert committed(model, "new", fields) == fields | change

        session.delete(row)
        session.commit()
        assert committed(model, "new", fields) is None


def test_commits_an_order_with_its_lines(models, session, committed):
    lines = [models.order_lines(line=line, quantity=3) for line in (1, 2)]
    session.add(models.orders(orderId="whole", order_lines_collection=lines))
    session.flush()
    assert committed(models.order_lines, ("whole", 2), ["quantity"]) is None
    session.commit()
    assert committed(models.order_lines, ("whole", 2), ["quantity"]) == {"quantity": 3}


@pytest.mark.parametrize(
    ("name", "key", "field", "before"),
    [("orders", ORDER["orderId"], "status", ORDER["status"]), ("customers", BUYER["_id"], "tier", BUYER["tier"])],
)
def test_commits_all_but_what_a_savepoint_rolled_back(models, session, committed, name, key, field, before):
    row = session.get(models[name], key)
    setattr(row, field, "kept")
    savepoint = session.begin_nested()
    setattr(row, field, "undone")
    session.flush()
    savepoint.rollback()
    assert getattr(row, field) == "kept"
    assert committed(models[name], key, [field]) == {field: before}
    session.commit()
    assert committed(models[name], key, [field]) == {field: "kept"}
