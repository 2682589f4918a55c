import errno
import shutil
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from foreact.core import recorder as recorder_module
from foreact.core.errors import DataError
from foreact.core.info import ModelInfo
from foreact.core.question import Segment
from foreact.core.readers import read_dataset
from foreact.core.readers.recorded import start_times
from foreact.core.recording.recorder import Recorder
from tests.data.files import HEADER, by_name, numbers, refusal, spelled, write

MODEL = ModelInfo(
    name="line", version="1", device="cpu", family="tos", input="features", actions=("x", "y"),
    feature_dim=5, fps=1, step=1, context=9, max_horizon=9,
)  # fmt: skip
LABEL_MODEL = MODEL.model_copy(update={"name": "names", "input": "labels", "feature_dim": 2})
FRAMES = numbers(100)


@contextmanager
def connection(folder, stream="cam", first=0, model=MODEL, fps=1, **options):
    """One client's time on a replica of its own."""
    recorder = Recorder(folder, **options)
    piece = recorder.open(model, stream=stream, fps=fps, first=first)
    yield piece
    piece.close()
    recorder.close()


def truth(*rows):
    return [Segment(action=action, start=start, end=end) for action, start, end in rows]


def size(folder):
    return sum(path.stat().st_size for path in (folder / "streams").rglob("*.*"))


def test_a_stream_and_its_truth_come_back_as_a_dataset(tmp_path):
    with connection(tmp_path, fps=2) as piece:
        piece.append(FRAMES[:3])
        piece.append(FRAMES[3:8])
        piece.truth(truth(("x", 0, 1), ("new", 2, 3)))
    dataset = read_dataset(tmp_path)
    assert spelled(dataset) == {"cam": ["x", "x", "?", "?", "new", "new", "?", "?"]}
    np.testing.assert_array_equal(dataset.train[0].frames(), FRAMES[:8])
    assert (dataset.train[0].fps, dataset.feature_dim) == (2, 5)
    assert datetime.now(UTC) - start_times(tmp_path)["cam"] < timedelta(hours=1)


def test_a_reset_ends_an_activity_and_a_disconnect_does_not(tmp_path):
    with connection(tmp_path) as piece:
        piece.append(FRAMES[:4])
        piece.reset()
        piece.reset()
        piece.append(FRAMES[:4])
    first, second = sorted(by_name(read_dataset(tmp_path)).items())
    assert (first[0], first[1].ended, second[1].ended) == ("cam", True, False)
    assert second[0].startswith("cam@")


@pytest.mark.parametrize("resumed_at", [0, 40, 50])
def test_pieces_from_two_replicas_merge_and_count_once(tmp_path, resumed_at):
    with connection(tmp_path / "one") as piece:
        piece.append(FRAMES[:50])
        piece.truth(truth(("x", 0, 30)))
    with connection(tmp_path / "two", first=resumed_at) as piece:
        piece.truth(truth(("x", 0, 30)))
        piece.append(FRAMES[resumed_at:])
        piece.truth(truth(("y", 30, 100)))
        piece.reset()
    (whole,) = by_name(read_dataset(tmp_path)).values()
    np.testing.assert_array_equal(whole.frames(), FRAMES)
    assert whole.segments.tolist() == [[0, 30, 0], [30, 100, 1]]
    assert whole.ended


def test_a_reset_that_is_sent_again_makes_no_third_recording(tmp_path):
    for first, stop in ((0, 60), (45, 70)):
        with connection(tmp_path, first=first) as piece:
            piece.append(FRAMES[first:50])
            piece.reset()
            piece.append(FRAMES[50:stop])
    assert sorted(len(each.labels) for each in by_name(read_dataset(tmp_path)).values()) == [20, 50]


def test_an_id_used_again_for_other_frames_is_another_recording(tmp_path):
    for day in range(3):
        with connection(tmp_path) as piece:
            piece.append(numbers(10, seed=day))
            piece.truth(truth((f"day{day}", 0, 10)))
    labels = spelled(read_dataset(tmp_path))
    assert sorted(labels.values()) == [[f"day{day}"] * 10 for day in range(3)]
    assert labels["cam"][0] == "day0"


def test_a_short_hole_is_unlabelled_and_a_long_one_parts_the_recording(tmp_path):
    for first, stop in ((0, 4), (6, 8), (10**9, 10**9 + 2)):
        with connection(tmp_path, first=first) as piece:
            piece.append(FRAMES[first % 90 :][: stop - first])
            piece.truth(truth(("x", 0, stop)))
    dataset = read_dataset(tmp_path)
    assert sorted("".join(each) for each in spelled(dataset).values()) == ["xx", "xxxx??xx"]
    np.testing.assert_array_equal(
        by_name(dataset)["cam"].frames(), FRAMES[[0, 1, 2, 3, 3, 3, 6, 7]]
    )


def test_labels_added_the_next_day_fill_in_and_correct(tmp_path):
    with connection(tmp_path) as piece:
        piece.append(FRAMES[:5])
        piece.truth(truth(("x", 0, 3)))
    with (tmp_path / "annotations.csv").open("a") as table:
        table.write("cam,2,4,y\n")
    Recorder(tmp_path).close()
    assert spelled(read_dataset(tmp_path))["cam"] == ["x", "x", "y", "y", "?"]
    with (tmp_path / "annotations.csv").open("a") as table:
        table.write("can,0,1,y\ncam,50,60,y\n")
    message = refusal(tmp_path)
    assert "line 3: found no recorded stream named 'can'" in message
    assert "line 4: it starts after the 5 s" in message


def test_a_label_stream_is_a_label_dataset_and_models_are_told_apart(tmp_path):
    with connection(tmp_path, model=LABEL_MODEL) as piece:
        piece.append(np.array([0, 1]))
        piece.append(np.array([[0.5, 0.5]], np.float32))
        piece.truth(truth(("y", 0, 3)))
    dataset = read_dataset(tmp_path)
    assert (spelled(dataset), dataset.feature_dim) == ({"cam": ["y"] * 3}, None)
    with connection(tmp_path, "other") as piece:
        piece.append(FRAMES)
    assert "pass --features" in refusal(tmp_path)
    assert list(by_name(read_dataset(tmp_path, features="streams/line"))) == ["other"]


def test_a_stream_id_never_becomes_a_path(tmp_path):
    with connection(tmp_path / "kept", "../../elsewhere") as piece:
        piece.append(FRAMES)
    assert not [path for path in tmp_path.rglob("*") if "elsewhere" in path.name]
    assert list(by_name(read_dataset(tmp_path / "kept"))) == ["../../elsewhere"]


def test_files_cut_off_anywhere_stay_readable(tmp_path):
    with connection(tmp_path) as piece:
        piece.append(FRAMES[:10])
        piece.truth(truth(("x", 0, 10)))
    for path in (tmp_path / "streams").rglob("*.*"):
        whole = path.read_bytes()
        for cut in range(0, len(whole), 7):
            path.write_bytes(whole[:cut])
            for each in read_dataset(tmp_path).train:
                np.testing.assert_array_equal(each.frames(), FRAMES[: len(each.labels)])
        path.write_bytes(whole)


def test_recording_stops_at_its_cap_even_after_a_restart(tmp_path, caplog):
    for _ in range(2):
        with connection(tmp_path, None, max_bytes=20_000) as piece:
            piece.append(numbers(2000))
            piece.truth(truth(("x", 0, 2000)))
    assert 19_000 < size(tmp_path) <= 20_000
    assert "at its cap" in caplog.text
    (kept,) = read_dataset(tmp_path).train
    assert kept.segments.tolist() == [[0, len(kept.labels), 0]]


def test_recording_goes_on_after_a_full_disk(tmp_path, monkeypatch, caplog):
    append, tried, calls = recorder_module._append, threading.Semaphore(0), []

    def fill_up_once(path, content):
        try:
            if path.suffix == ".frames" and (calls.append(path) or len(calls) == 2):
                append(path, content[:30])
                raise OSError(errno.ENOSPC, "No space left on device")
            append(path, content)
        finally:
            if path.suffix == ".frames":
                tried.release()

    monkeypatch.setattr(recorder_module, "_append", fill_up_once)
    with connection(tmp_path) as piece:
        for first in (0, 4, 8):
            piece.append(FRAMES[first : first + 4])
            tried.acquire()
    frames = read_dataset(tmp_path).train[0].frames()
    np.testing.assert_array_equal(frames, FRAMES[[0, 1, 2, 3, 4, 4, 4, 4, 8, 9, 10, 11]])
    assert "No space left" in caplog.text


def test_a_stuck_disk_costs_frames_but_never_holds_up_the_caller(tmp_path, monkeypatch):
    unstuck = threading.Event()
    monkeypatch.setattr(recorder_module, "MAX_QUEUED_BYTES", 10_000)
    monkeypatch.setattr(recorder_module, "_append", lambda *_: unstuck.wait())
    recorder = Recorder(tmp_path)
    piece = recorder.open(MODEL, stream="cam", fps=1)
    for _ in range(100):
        piece.append(FRAMES)
    assert recorder.dropped_frames >= 9000
    unstuck.set()
    recorder.close()


def test_the_folder_may_be_taken_away_while_recording(tmp_path):
    recorder = Recorder(tmp_path)
    shutil.rmtree(tmp_path / "streams")
    recorder.open(MODEL, stream="cam", fps=1).append(FRAMES)
    recorder.close()
    assert len(read_dataset(tmp_path).train[0].labels) == 100


def test_a_newer_format_is_refused(tmp_path):
    with connection(tmp_path) as piece:
        piece.append(FRAMES)
    (path,) = tmp_path.rglob("*.jsonl")
    path.write_text(path.read_text().replace('"format":1', '"format":2'))
    assert "its format 2 is newer than 1; upgrade foreact" in refusal(tmp_path)


def test_streams_and_other_data_are_never_mixed_up(tmp_path):
    own = {"annotations.csv": HEADER + "a,0,100,x\n", "features/a.npy": FRAMES}
    with pytest.raises(DataError, match="a folder of their own"):
        Recorder(write(tmp_path, own))
    with connection(tmp_path / "recorded") as piece:
        piece.append(FRAMES)
    assert list(by_name(read_dataset(tmp_path, fps=1))) == ["a"]
    (tmp_path / "features").rename(tmp_path / "streams")
    assert list(by_name(read_dataset(tmp_path, fps=1, features="streams"))) == ["a"]
