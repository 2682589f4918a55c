import pytest

from tests.video.clips import write_backbone


@pytest.fixture(scope="session", autouse=True)
def graphs(tmp_path_factory):
    """The cache of converted backbones."""
    folder = tmp_path_factory.mktemp("graphs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FOREACT_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return write_backbone(tmp_path_factory.mktemp("backbone"))
