import numpy as np
import pytest

from tests.compare import assert_same
from tests.server.talk import AT, FEATURES, LABELS, frames, http, npy, problem, stream


def read(server, body, **options):
    return http.post(f"{server.url}/steps", params=options, content=body)


def test_the_steps_of_a_file_are_answered_like_its_frames(server, local):
    rows = frames(23)
    steps = read(server, npy(rows.T), model=FEATURES, name="take.npy", fps=5).json()
    with stream(server, model=FEATURES, pooled=True, **AT) as talk:
        reply = talk(type="frames", features=steps["features"], partial=steps["partial"])
    assert np.shape(steps["features"]) == (4, local.info.step_dim)
    assert_same(reply, local.anticipate(rows, fps=5, **AT))


def test_labels_come_back_as_names(server):
    text = "take\r\ntake\r\ncut\r\ncut\r\nmix\r\n".encode("utf-8-sig")
    steps = read(server, text, model=LABELS, name="../../a b.txt", fps=2).json()
    assert steps["labels"] == ["take", "cut"]
    assert steps["partial"] == {"label": "mix", "seconds": 0.5}


@pytest.mark.parametrize(
    ("options", "status", "code", "words"),
    [
        ({"name": "mine.txt"}, 422, "fps_required", "mine.txt"),
        ({"name": "mine.npy", "fps": 1}, 422, "invalid_data", "mine.npy"),
        ({"name": "mine.txt", "fps": 0.001}, 413, "too_large", "foreact stream"),
        ({"name": "mine.txt", "fps": "fast"}, 422, "invalid_input", "fps"),
    ],
)
def test_a_refusal_names_the_users_file_and_no_path(server, options, status, code, words):
    *got, message = problem(read(server, b"take\n" * 300, model=LABELS, **options))
    assert (got, words in message, "upload" in message) == ([status, code], True, False), message


def test_a_log_with_its_own_clock_needs_no_rate(server):
    rows = [[number / 4, *row] for number, row in enumerate(frames(12).tolist())]
    text = "\n".join(",".join(map(str, row)) for row in [["time", *"abcdefgh"], *rows])
    steps = read(server, text, model=FEATURES, name="log.csv").json()
    means = np.array(steps["features"])[:, :8]
    np.testing.assert_allclose(means, frames(12).reshape(3, 4, 8).mean(1), atol=1e-5)
