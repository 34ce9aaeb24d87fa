import pytest

from surefoot.search import embedders


@pytest.fixture(autouse=True)
def no_outage_is_remembered():
    embedders.outages.__init__()
