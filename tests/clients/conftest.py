import pytest

from foreact.clients import Client
from foreact.runtime import load
from tests.relay import relaying
from tests.server.talk import variant
from tests.servers import serving


@pytest.fixture(scope="package")
def paths(bundle, tmp_path_factory):
    features, folder = bundle("anticipatr", input="features"), tmp_path_factory.mktemp("signals")
    # The same network, with its 8 inputs as four statistics of two features.
    statistics = "mean", "spread", "trend", "pitch"
    signals = variant(
        features, folder, name="signals", feature_dim=2, fps=30, statistics=statistics
    )
    return {"labels": bundle(), "features": features, "signals": signals}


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
