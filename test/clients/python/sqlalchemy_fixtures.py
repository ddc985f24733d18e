import pytest
from sqlalchemy import create_engine
from sqlalchemy.ext.automap import automap_base
from sqlalchemy.orm import Session

import shop
from shop import reads_at_most


@pytest.fixture(scope="module")
def engine():
    created = create_engine(shop.SQLALCHEMY_URL, pool_pre_ping=True)
    yield created
    created.dispose()


@pytest.fixture(scope="module")
def models(engine):
    base = automap_base()
    with reads_at_most(0):
        base.prepare(autoload_with=engine)
    return base.classes


@pytest.fixture
def session(engine):
    with Session(engine) as opened:
        yield opened
