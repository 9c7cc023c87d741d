import pytest
from apis import api_of
from processes import TOKEN


@pytest.fixture
def stored(make_direct, database_url):
    """A server's context, on each kind of database."""
    return make_direct(is_private=False, database_url=database_url, token=TOKEN)


@pytest.fixture
def api(stored):
    with api_of(stored) as client:
        yield client
