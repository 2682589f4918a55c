import itertools
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from foreact.cli.main import app
from foreact.core.errors import BundleError, InputError
from foreact.core.manifest import Manifest
from foreact.core.store import models_folder
from foreact.core.store.publishing import publish, rollback
from tests.server.talk import variant

WIDER = {
    "actions": ("background", "take", "cut", "mix", "serve", "wash", "<end>"),
    "feature_dim": 6,
}


@pytest.fixture
def models(bundle, tmp_path):
    publish(bundle(), tmp_path / "models", "line")
    return tmp_path / "models"


def serving_now(models):
    """The current version, which must be whole."""
    path = models_folder.current(models, "line")
    manifest = Manifest.read(path)
    manifest.verify(path)
    return manifest.version


def test_rollback_undoes_each_publish_in_turn(bundle, models, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, [*arguments, "--models", str(models), "--name", "line"])

    versions = [serving_now(models)]
    for number in range(2):
        newer = variant(bundle(), tmp_path, number)
        assert run("publish", str(newer)).exit_code == run("publish", str(newer)).exit_code == 0
        versions.append(Manifest.read(newer).version)
    for version in versions[:0:-1]:
        assert serving_now(models) == version
        assert run("rollback").exit_code == 0
    assert "no version before" in str(run("rollback").exception)
    assert serving_now(models) == versions[0]
    assert models_folder.names(models) == ["line"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"max_horizon": 59}, "to a shorter 59 s"),
        ({"actions": ("background", "take", "cut", "mix", "wash", "<end>")}, "lacks.*serve"),
        ({"actions": ("take", "background", "cut", "mix", "serve", "<end>")}, "order"),
        ({"input": "features"}, "input"),
        ({"step": 2}, "step"),
        ({"context": 41}, "longer"),
        ({"backbone": {"name": "net", "fps": 1, "fingerprint": "f"}}, "backbone"),
    ],
)
def test_a_bundle_that_would_break_clients_is_refused(bundle, models, tmp_path, changes, words):
    before = serving_now(models)
    with pytest.raises(BundleError, match=words):
        publish(variant(bundle(), tmp_path, **changes), models, "line")
    assert serving_now(models) == before


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"columns": tuple("bacde")}, "order of its feature columns"),
        ({"statistics": ("mean",)}, "statistics"),
        ({"fps": 50}, "fps"),
        ({"parallel": ()}, "lacks.*hook"),
        ({"knots": ()}, "cannot answer when"),
    ],
)
def test_nothing_is_taken_from_a_feature_model_s_clients(bundle, tmp_path, changes, words):
    fields = {
        "input": "features",
        "columns": tuple("abcde"),
        "statistics": ("mean", "spread"),
        "parallel": ("hook",),
        "knots": (0, 60),
    }
    first = variant(bundle(), tmp_path, 0, **fields)
    second = variant(bundle(), tmp_path, 1, **fields | changes)
    publish(first, tmp_path / "models", "line")
    with pytest.raises(BundleError, match=words):
        publish(second, tmp_path / "models", "line")


def test_labels_may_be_appended_and_every_vocabulary_is_remembered(bundle, models, tmp_path):
    wider = variant(bundle(), tmp_path, **WIDER, context=30)
    with pytest.raises(BundleError, match="now at"):
        publish(wider, models, "line", replaces=None)
    first = models_folder.current(models, "line")
    published = publish(wider, models, "line", replaces=first.name)
    assert serving_now(models) == published.version
    shutil.rmtree(first)
    names = WIDER["actions"]
    assert models_folder.vocabularies(models, "line") == [names[:5], names[:6]]


def test_a_damaged_bundle_is_never_made_current(bundle, models, tmp_path):
    first, second = models_folder.current(models, "line"), variant(bundle(), tmp_path)
    version = publish(second, models, "line").version
    for damaged in (first, second):
        (damaged / "answer.onnx").write_bytes(b"")
    with pytest.raises(BundleError, match="checksum"):
        rollback(models, "line")
    with pytest.raises(BundleError, match="checksum"):
        publish(second, models, "other")
    assert serving_now(models) == version
    publish(bundle(), models, "line")
    assert serving_now(models) == first.name


@pytest.mark.parametrize("name", ["../up", "a/b", "", ".hidden", "line\n"])
def test_a_name_cannot_leave_the_folder(bundle, models, name):
    with pytest.raises(InputError, match="name"):
        publish(bundle(), models, name)


def test_the_first_format_is_read_and_a_newer_one_is_refused(models):
    pointer = models / "line" / "current.json"
    pointer.write_text(json.dumps({"format": 1, "history": ["a", "b"], "rolled_back": ["c"]}))
    assert models_folder.current(models, "line") == models / "line" / "b"
    pointer.write_text(json.dumps({"format": 2}))
    with pytest.raises(BundleError, match="upgrade foreact"):
        rollback(models, "line")


def test_publishers_at_once_lose_nothing(bundle, models, tmp_path):
    bundles = [variant(bundle(), tmp_path, number) for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        published = list(pool.map(lambda path: publish(path, models, "line").version, bundles))
    assert sorted(models_folder.read_pointer(models, "line").history[1:]) == sorted(published)


# Forks a publisher for each number that it reads, and kills it at that file operation.
KILLER = """
import itertools, os, sys
from pathlib import Path
import filelock
from foreact.core.store.publishing import publish

for line in sys.stdin:
    if not os.fork():
        events, fatal = itertools.count(), int(line)
        watched = ("open", "os.rename", "os.mkdir", "os.remove", "os.rmdir")
        sys.addaudithook(
            lambda event, _: event in watched and next(events) == fatal and os.kill(os.getpid(), 9)
        )
        publish(Path(sys.argv[1]), Path(sys.argv[2]), "line")
        os._exit(0)
    print(os.wait()[1], flush=True)
"""


def test_a_kill_at_any_point_of_publishing_leaves_a_whole_version_current(bundle, models, tmp_path):
    old, newer = serving_now(models), variant(bundle(), tmp_path)
    new = Manifest.read(newer).version
    pointer = models / "line" / "current.json"
    pointed = pointer.read_bytes()
    command, pipe = [sys.executable, "-c", KILLER, newer, models], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as killer:
        for fatal in itertools.count():
            print(fatal, file=killer.stdin, flush=True)
            status = int(killer.stdout.readline())
            assert status in (0, 9)
            assert serving_now(models) in (old, new)
            if not status:
                break
            # The lock died with its holder, and the next publisher clears up.
            publish(newer, models, "line")
            assert serving_now(models) == new
            assert {path.name for path in pointer.parent.iterdir()} == {
                *(old, new, pointer.name, ".lock")
            }
            pointer.write_bytes(pointed)
            shutil.rmtree(pointer.parent / new)
    assert fatal > 20
