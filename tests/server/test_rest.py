import codecs
import json
import socket

import numpy as np
import pytest

from foreact.runtime import EMBEDDED, load
from tests import pages
from tests.compare import assert_same
from tests.server.talk import (
    ANTICIPATR,
    AT,
    FEATURES,
    LABELS,
    frames,
    http,
    npy,
    post,
    post_npy,
    problem,
)
from tests.servers import serving

ROW = [0.5] * 8


def raw(server, body):
    return http.post(f"{server.url}/anticipate", content=body)


@pytest.mark.parametrize(
    "question", [AT, {"horizon": 20}, {"horizon": 20, "output": "set", "top_k": 3}]
)
@pytest.mark.parametrize(("name", "family"), [(LABELS, "tos"), (ANTICIPATR, "anticipatr")])
def test_labels_are_answered_as_in_process(server, bundle, name, family, question):
    window = {"labels": ["take"] * 7 + ["cut"] * 8, "fps": 2, "offset": 3, **question}
    expected = load(bundle(family)).anticipate(**window)
    assert_same(post(server, model=name, **window).json(), expected)


def test_segments_are_answered_like_their_labels(server):
    segments = [{"action": "take", "start": 0, "end": 3}, {"action": "cut", "start": 3, "end": 5}]
    assert_same(
        post(server, model=LABELS, segments=segments, fps=None).json(),
        post(server, model=LABELS, labels=["take"] * 3 + ["cut"] * 2).json(),
    )


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: rows,
        np.asfortranarray,
        lambda rows: rows.astype(">f8"),
        lambda rows: rows.astype(np.float16),
        lambda rows: (rows * 10).astype(np.int16),
    ],
)
def test_npy_of_any_number_type_is_answered_as_in_process(server, local, form):
    rows, question = form(frames(70)), {**AT, "exclude": ["cut", "<end>"], "balanced": True}
    expected = local.anticipate(rows, fps=29.97, offset=11, **question)
    assert_same(post_npy(server, rows, fps=29.97, offset=11, **question).json(), expected)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("count", [3, 9000])
def test_json_of_any_size_and_layout_is_answered_as_in_process(server, local, count, indent):
    rows = frames(count)
    fields = {"fps": 300, "features": rows.tolist(), "model": FEATURES, **AT}
    body = codecs.BOM_UTF8 + json.dumps(fields, indent=indent).encode()
    assert_same(raw(server, body).json(), local.anticipate(rows, fps=300, **AT))


def test_ten_hours_of_frames_are_answered_like_their_last_context(server):
    rows = np.resize(frames(1001), (10 * 3600 * 30, 8))
    tail = post_npy(server, rows[-1200:], fps=30, offset=len(rows) - 1200)
    assert_same(post_npy(server, rows, fps=30).json(), tail.json())


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"features": [[1, 2, 3]]}, 422, "frames of 8 numbers, got 3"),
        ({"features": [[0] * 20] * 8}, 422, "transposed"),
        ({"features": [ROW, ROW[1:]]}, 422, "8 numbers and then 7"),
        ({"features": [ROW] * 20_000 + [ROW[1:]]}, 422, "8 numbers and then 7"),
        ({"features": [ROW] * 900 + [ROW[1:], [*ROW, 0]]}, 422, "8 numbers and then 7"),
        ({"features": [ROW] * 900 + [[*ROW[1:], [0]]]}, 422, "got [0]"),
        ({"features": [ROW] * 900 + [[1e39] * 8]}, 422, "got 1e+39"),
        ({"features": [ROW] * 900 + [7]}, 422, "rows of numbers, got 7"),
        ({"features": [[1e39] * 8]}, 422, "finite numbers"),
        ({"features": [[1e30] * 8]}, 422, "finite numbers"),
        ({"features": [[None] * 8]}, 422, "NaN"),
        ({"features": [["x" * 100_000] + [0] * 20_000]}, 422, "names go in labels"),
        ({"features": ROW}, 422, "list of rows"),
        ({"features": []}, 422, "no frames"),
        ({"features": [[]]}, 422, "got 0"),
        ({"features": None}, 422, "exactly one of"),
        ({"labels": ["take"]}, 422, "features and labels"),
        ({"features": None, "labels": ["take"]}, 422, "only a label model"),
        ({"features": None, "labels": ["tkae"], "model": LABELS}, 422, "unknown label 'tkae'"),
        ({"model": "../etc"}, 404, "unknown model '../etc'"),
        ({"model": None}, 422, f"expected one of {FEATURES}"),
        ({"horizon": 0}, 422, "above 0"),
        ({"horizon": 61}, 422, "max_horizon of 60"),
        ({"horizon": [1] * 1025, "output": "at"}, 422, "1024"),
        ({"fps": None}, 422, "fps is required"),
        ({"fps": 1e-9}, 422, "fps"),
        ({"offset": 2**60}, 422, "offset"),
        ({"horizons": 5}, 422, "unknown field 'horizons'"),
        ({str(number): 0 for number in range(5000)}, 422, "known fields"),
        ({"features": None, "labels": ["background"] * 200_000}, 413, "context"),
        (
            {"features": None, "segments": [{"action": "a", "start": 0, "end": 1}] * 5001},
            422,
            "5000",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_with_its_cause(server, fields, status, words):
    got, _, message = problem(post(server, **{"model": FEATURES, "features": [ROW]} | fields))
    assert (got, words in message) == (status, True), message
    assert len(message) < 500


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "expected JSON"),
        (b'{"features": [[NaN, 1]]}', 400, "NaN"),
        (b'{"features": [[1e999]]}', 400, "infinity"),
        (b'{"model": "\xff"}', 400, "UTF-8"),
        (b"[" * 5000 + b"]" * 5000, 400, "depth"),
        (b'{"x": [' + b"[]," * 300_000 + b"[]]}", 413, "nested"),
        (b"[1]", 422, "JSON object"),
        (npy(frames(2)), 400, "Content-Type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_that_is_not_a_json_object_is_refused_with_its_cause(server, body, status, words):
    got, _, message = problem(raw(server, body))
    assert (got, words in message) == (status, True), message


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (
            npy(frames(2)).replace(b"(2, 8), }" + b" " * 11, b"(999999999999, 8), }"),
            422,
            "declares",
        ),
        (npy(frames(2))[:-1], 422, "declares"),
        (npy(np.array([[{}]], object)), 422, "dtype"),
        (npy(frames(2)[0]), 422, "[T, D]"),
        (npy(frames(0)), 422, "no frames"),
        (npy(frames(2) * np.nan), 422, "NaN"),
        (npy(np.full((1, 8), 1e39)), 422, "1e+39"),
        (npy(frames(2)).replace(b"{", b"("), 400, "numpy.save"),
        (frames(2).tobytes(), 400, "numpy.save"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_npy_is_refused_with_its_cause(server, body, status, words):
    got, _, message = problem(post_npy(server, body))
    assert (got, words in message) == (status, True), message


def test_a_tiny_request_cannot_order_more_than_a_context_of_work(server):
    year = [{"action": "cut", "start": 0, "end": 365 * 86400}]
    answers = [
        post(server, model=LABELS, segments=year).json(),
        post(server, model=LABELS, labels=["cut"] * 10_000, fps=0.001).json(),
    ]
    for answer in answers:
        expected = post(server, model=LABELS, labels=["cut"] * 40).json()
        assert_same(answer["timeline"], expected["timeline"])


def test_a_narrow_vocabulary_cannot_order_a_wide_array(server):
    scores = np.ones((1_000_000, 1), np.uint8)
    assert problem(post_npy(server, scores, model=LABELS, vocabulary="cut"))[:2] == (
        413,
        "too_large",
    )


def test_a_body_too_large_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port), 60) as connection:
        connection.sendall(
            b"POST /anticipate HTTP/1.1\r\nHost: localhost\r\nContent-Length: 67108865\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/anticipate", 405),
        ("POST", "/models", 405),
        ("GET", "/stream", 404),
        ("GET", "/docs", 404),
        ("GET", "/redoc", 404),
        ("GET", "/static/..%2Fapp.py", 404),
    ],
)
def test_every_route_fails_in_the_same_form(server, method, path, status):
    assert problem(http.request(method, server.url + path))[0] == status


def test_models_lists_what_a_client_needs(server, local):
    listed = http.get(f"{server.url}/models").json()
    assert [model["name"] for model in listed["models"]] == [FEATURES, LABELS, ANTICIPATR]
    assert listed["models"][0] == local.info.model_dump(mode="json")
    assert listed["default"] is None


def test_with_no_path_the_embedded_models_answer_the_manuals_example(tmp_path):
    with serving() as server:
        [printed] = pages.run(
            pages.blocks("docs/api.md"), tmp_path, env={"FOREACT_URL": server.url}
        )
        listed = http.get(f"{server.url}/models").json()
    assert [model["name"] for model in listed["models"]] == list(EMBEDDED)
    [shown, _] = map(json.loads, pages.blocks("docs/api.md", "json"))
    answer = json.loads(printed)
    assert answer["model"] == listed["default"] == "breakfast-tos"
    assert (answer.keys(), answer["timeline"][0].keys()) == (
        shown.keys(),
        shown["timeline"][0].keys(),
    )
