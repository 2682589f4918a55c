import pytest

from foreact.clients import Client
from foreact.runtime import load
from tests.relay import relaying
from tests.servers import serving


@pytest.fixture(scope="package")
def paths(bundle):
    return {"labels": bundle(), "features": bundle("anticipatr", input="features")}


@pytest.fixture(scope="package")
def models(paths):
    return {input: load(path) for input, path in paths.items()}


@pytest.fixture(scope="package")
def server(paths, trained):
    with serving(*paths.values(), trained) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def relay(server):
    with relaying(server) as relay:
        yield relay
