"""Real bundles for every test. Exporting is slow, so they are kept until their source changes."""

import hashlib
import os
import tempfile
from importlib import metadata
from pathlib import Path

import pytest
from filelock import FileLock

# Two workers share two cores, with the servers that they start.
os.environ.setdefault("OMP_NUM_THREADS", "1")

from tests import synthetic, tiny

ROOT = Path(__file__).parent.parent
SOURCES = ("model/**/*.py", "export/*.py", "core/manifest.py", "core/info.py", "tests/tiny.py")
TRAINING = ("training/*.py", "training/invention/*.py", "tests/synthetic.py")


def _kept(pytestconfig, name, sources, make_run):
    paths = sorted(path for pattern in sources for path in ROOT.glob(pattern))
    content = b"".join(path.read_bytes() for path in paths) + metadata.version("torch").encode()
    folder = pytestconfig.cache.mkdir("bundles") / hashlib.sha256(content).hexdigest()[:12]
    folder.mkdir(exist_ok=True)
    with FileLock(folder / f"{name}.lock"), tempfile.TemporaryDirectory() as run:
        if not (folder / name).exists():
            from foreact.export import export

            make_run(Path(run))
            export(Path(run), folder / name)
    return folder / name


@pytest.fixture(scope="session")
def bundle(pytestconfig):
    """The path of a tiny bundle with random weights, named FAMILY-PRESET-INPUT. Do not alter it."""

    def get(family="tos", preset="online", input="labels"):
        return _kept(
            pytestconfig,
            f"{family}-{preset}-{input}",
            SOURCES,
            lambda run: tiny.untrained_run(run, family, preset, input),
        )

    return get


@pytest.fixture(scope="session")
def trained(pytestconfig):
    """The path of a small tos label bundle, named "scripted", trained on `synthetic.scripted()`."""

    def make_run(run):
        from foreact.training.train import train

        config = tiny.config(max_steps=250, max_horizon=tiny.MAX_HORIZON, stretch=0.1)
        train(synthetic.scripted(), config, run)

    return _kept(pytestconfig, "scripted", SOURCES + TRAINING, make_run)


@pytest.fixture(scope="session")
def real_data():
    """The folder that the public datasets were unpacked in."""
    if not os.environ.get("FOREACT_DATA"):
        pytest.skip("FOREACT_DATA is not set")
    return Path(os.environ["FOREACT_DATA"])
