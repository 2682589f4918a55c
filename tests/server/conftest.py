import sys
from contextlib import contextmanager

import pytest

from foreact.runtime import load
from tests.server import faulty
from tests.servers import eventually, serving


@pytest.fixture(scope="session")
def server(bundle):
    """Shared, so a test compares its metrics before and after."""
    with serving(bundle(input="features"), bundle(), bundle("anticipatr")) as server:
        yield server


@pytest.fixture(scope="session")
def local(bundle):
    """The server's feature model, in process."""
    return load(bundle(input="features"))


@pytest.fixture(scope="session")
def serving_faulty(bundle, tmp_path_factory):
    """Like `serving`. Within `server.hanging(order)`, inference hangs on what `order` sent."""

    @contextmanager
    def start(*options):
        hold = tmp_path_factory.mktemp("faulty") / "hold"
        reached = hold.with_suffix(".reached")

        @contextmanager
        def hanging(order):
            reached.unlink(missing_ok=True)
            hold.touch()
            try:
                ordered = order()
                eventually(reached.exists)
                yield ordered
            finally:
                hold.unlink()

        with serving(
            bundle(input="features"),
            options=options,
            env={"HOLD_FILE": hold},
            command=(sys.executable, "-P", faulty.__file__),
        ) as server:
            server.hanging = hanging
            yield server

    return start
