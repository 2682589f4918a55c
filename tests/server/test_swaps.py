import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from foreact.core.manifest import Manifest
from foreact.core.store.models_folder import Pointer, read_pointer
from foreact.core.store.publishing import publish, rollback
from tests.compare import assert_same
from tests.server.talk import http, post, problem, socket, stream, variant
from tests.servers import eventually, serving

TAKE = {"type": "frames", "labels": ["take"]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    models = tmp_path_factory.mktemp("models")
    with serving(models) as server:
        server.models = models
        server.while_empty = [http.get(server.url + path) for path in ("/healthz", "/readyz")]
        server.while_empty.append(post(server, labels=["SIL"]))
        with socket(server) as talk:
            talk(type="start", fps=1, horizon=5)
            server.while_empty.append(talk.closed())
        yield server


def version_of(server, name):
    return post(server, model=name, labels=["take"]).json().get("version")


def swap(server, bundle, name, **options):
    version = publish(bundle, server.models, name, **options).version
    eventually(lambda: version_of(server, name) == version)
    return version


def copy_by_hand(bundle, models, name, damage):
    """Make current what `foreact publish` would refuse."""
    version = Manifest.read(bundle).version
    damage(shutil.copytree(bundle, models / name / version))
    pointer = Pointer(history=(*read_pointer(models, name).history, version))
    (models / name / "draft").write_text(pointer.model_dump_json())
    (models / name / "draft").replace(models / name / "current.json")
    return version


def corrupt(bundle):
    (bundle / "answer.onnx").write_bytes(b"rotten")


def half_copy(bundle):
    (bundle / "advance.onnx").unlink()


def from_the_future(bundle):
    manifest = bundle / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))


def test_an_empty_folder_is_healthy_but_serves_nothing(server):
    health, readiness, answer, close = server.while_empty
    assert health.status_code == 200
    assert problem(readiness)[:2] == problem(answer)[:2] == (503, "not_ready")
    assert close == (1013, "not_ready")


def test_a_stream_keeps_its_version_until_that_is_rolled_back(server, bundle, tmp_path):
    first = swap(server, bundle(), "kept")
    assert http.get(f"{server.url}/readyz").status_code == 200
    with stream(server, model="kept") as older:
        second = swap(server, variant(bundle(), tmp_path), "kept")
        with stream(server, model="kept") as newer:
            assert (older(TAKE)["version"], newer(TAKE)["version"]) == (first, second)
            rollback(server.models, "kept")
            assert newer.closed() == (1012, "rolled_back")
        assert (older(TAKE)["version"], version_of(server, "kept")) == (first, first)
    assert server.metric("foreact_model_info", model="kept") == 1
    shutil.rmtree(server.models / "kept")
    swap(server, bundle(), "successor")
    eventually(lambda: version_of(server, "kept") is None)


def test_twenty_swaps_under_load_fail_no_request_and_keep_no_memory(server, bundle, tmp_path):
    faults = {
        4: (corrupt, "does not match its checksum"),
        9: (half_copy, "advance.onnx is missing"),
        14: (from_the_future, "upgrade foreact"),
    }
    done, memory, answers = threading.Event(), [], []

    def load():
        while not done.wait(0.03):
            with stream(server, model="busy") as talk:
                assert talk(TAKE)["type"] == "prediction"
                answers.append(post(server, model="busy", labels=["take"] * 20).status_code)

    def refusals():
        return " ".join(line["reason"] for line in server.logs("model_refused"))

    good = swap(server, bundle(), "busy")
    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(load) for _ in range(2)]
        try:
            for number in range(20):
                newer = variant(bundle(), tmp_path, number)
                if number in faults:
                    damage, reason = faults[number]
                    copy_by_hand(newer, server.models, "busy", damage)
                    eventually(lambda reason=reason: reason in refusals())
                    assert version_of(server, "busy") == good
                    assert server.metric("foreact_model_refused", model="busy") == 1
                else:
                    good = swap(server, newer, "busy")
                memory.append(psutil.Process(server.process.pid).memory_info().rss)
        finally:
            done.set()
        for client in clients:
            client.result()
    assert set(answers) == {200}
    assert server.metric("foreact_model_refused", model="busy") == 0
    assert memory[-1] - max(memory[:8]) < 10 << 20
    current = server.metric("foreact_model_info")
    eventually(lambda: server.metric("foreact_loaded_versions") == current)


def test_a_replica_starts_beside_a_half_copied_bundle_and_takes_it_once_whole(bundle, tmp_path):
    models, newer = tmp_path / "models", variant(bundle(), tmp_path)
    old = publish(bundle(), models, "line").version
    new = copy_by_hand(newer, models, "line", half_copy)
    with serving(models) as server:
        assert version_of(server, None) == old
        shutil.copy(newer / "advance.onnx", models / "line" / new)
        eventually(lambda: version_of(server, None) == new)


NARROWER = {"actions": ("background", "take", "cut", "mix", "<end>"), "feature_dim": 4}


def test_class_scores_of_an_earlier_version_fit_even_once_it_is_deleted(server, bundle, tmp_path):
    first = publish(variant(bundle(), tmp_path, **NARROWER), tmp_path / "staged", "grown").version
    publish(bundle(), tmp_path / "staged", "grown")
    shutil.rmtree(tmp_path / "staged" / "grown" / first)
    (tmp_path / "staged" / "grown").rename(server.models / "grown")
    eventually(lambda: version_of(server, "grown"))
    expected = post(server, model="grown", labels=["take"]).json()
    assert_same(post(server, model="grown", features=[[0, 1, 0, 0]]).json(), expected)
    with stream(server, model="grown") as talk:
        assert_same(talk(type="frames", features=[[0, 1, 0, 0]]), expected)
    assert post(server, model="grown", features=[[0, 1, 0]]).status_code == 422
    listed = http.get(f"{server.url}/models").json()
    assert listed["vocabularies"]["grown"] == [["background", "take", "cut", "mix"]]
