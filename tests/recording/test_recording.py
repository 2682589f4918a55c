import errno
import itertools
import shutil
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from foreact.core.errors import DataError
from foreact.core.info import ModelInfo
from foreact.core.question import Segment
from foreact.core.readers import read_dataset
from foreact.core.readers.recorded import start_times
from foreact.core.recording import folder as folder_module
from foreact.core.recording import writer
from foreact.core.recording.recorder import Recorder
from tests.data.files import HEADER, numbers, refusal, write
from tests.server import talk as wire
from tests.servers import eventually, serving

MODEL = ModelInfo(
    name="line", version="1", device="cpu", family="tos", input="features", actions=("x", "y"),
    feature_dim=5, fps=1, step=1, context=9, max_horizon=9,
)  # fmt: skip
FRAMES = numbers(100)


def changed(**fields):
    return ModelInfo(**MODEL.model_dump() | fields)


@contextmanager
def connection(folder, stream="cam", model=MODEL, fps=1, max_bytes=1 << 30, **start):
    """One client's time on a replica of its own."""
    recorder = Recorder(folder, max_bytes=max_bytes)
    yield recorder.open(model, stream=stream, fps=fps, **start)
    recorder.close()


def truth(*rows):
    return [Segment(action=action, start=start, end=end) for action, start, end in rows]


def labels(folder):
    """Each recording's labels as one text, by name, in the order in which they began."""
    dataset = read_dataset(folder, split="all")
    names = np.array([*dataset.actions, "?"])
    return {each.name: "".join(names[each.labels]) for each in dataset.train}


def recordings(folder, **options):
    return read_dataset(folder, split="all", **options).train


def annotate(folder, rows):
    with (folder / "annotations.csv").open("a") as table:
        table.write(rows)


def move_away(folder, name, archive):
    (archive / "streams").mkdir(parents=True, exist_ok=True)
    for path in list(folder.rglob(f"{name.partition('@')[2]}.*")):
        shutil.move(path, archive / "streams")


def size(folder):
    return sum(path.stat().st_size for path in (folder / "streams").rglob("*.*"))


def test_a_stream_and_its_truth_come_back_as_a_dataset(tmp_path):
    with connection(tmp_path, fps=2, model=changed(columns=tuple("abcde"))) as stream:
        assert stream.append(FRAMES[:3]) and stream.append(FRAMES[3:8])
        assert stream.truth(truth(("x", 0, 1), ("typo", 2, 3)))
        assert stream.truth(truth(("n", 2, 3)))
    dataset = read_dataset(tmp_path, split="all")
    (only,) = dataset.train
    assert only.name.startswith("cam@") and labels(tmp_path) == {only.name: "xx??nn??"}
    np.testing.assert_array_equal(only.frames(), FRAMES[:8])
    assert (only.fps, dataset.feature_dim, dataset.columns) == (2, 5, tuple("abcde"))
    assert dataset.actions == ("n", "x")
    assert datetime.now(UTC) - start_times(tmp_path)[only.name] < timedelta(hours=1)


def test_a_reset_ends_an_activity_and_a_disconnect_does_not(tmp_path):
    with connection(tmp_path) as stream:
        stream.append(FRAMES[:4])
        stream.reset()
        stream.reset()
        stream.append(FRAMES[:4])
    assert [each.ended for each in recordings(tmp_path)] == [True, False]


@pytest.mark.parametrize("named", ["by its stream's id", "in full"])
def test_names_and_labels_stay_put_when_the_oldest_recording_is_moved_away(tmp_path, named):
    folder = tmp_path / "recorded"
    for day in range(3):
        with connection(folder, "line-3") as stream:
            stream.append(numbers(4, seed=day))
    first, *others = labels(folder)
    annotate(folder, f"{first if named == 'in full' else 'line-3'},0,2,x\n")
    assert labels(folder) == {first: "xx??"} | dict.fromkeys(others, "????")
    move_away(folder, first, tmp_path / "archive")
    assert labels(folder) == dict.fromkeys(others, "????")
    assert "no longer here" in read_dataset(folder).notes[0]
    assert list(labels(tmp_path / "archive")) == [first]
    shutil.rmtree(folder / "streams")
    with connection(folder, "line-3") as stream:
        stream.append(FRAMES[:4])
    assert list(labels(folder).values()) == ["????"]


@pytest.mark.parametrize("activities", [("a", "b"), (None, None)], ids=["named", "unnamed"])
def test_two_streams_with_one_id_keep_their_own_labels(tmp_path, activities):
    other = numbers(20, seed=1)
    for frames, activity in zip((FRAMES, other), activities, strict=True):
        with connection(tmp_path / "one", activity=activity) as stream:
            stream.append(frames[:20])
    with connection(tmp_path / "two", activity=activities[0], offset=11, answer_from=20) as stream:
        stream.append(FRAMES[11:30])
        stream.truth(truth(("x", 0, 30)))
    assert list(labels(tmp_path).values()) == ["x" * 30, "?" * 20]
    np.testing.assert_array_equal(recordings(tmp_path)[0].frames(), FRAMES[:30])


def test_a_resume_that_fits_two_unnamed_activities_labels_neither(tmp_path):
    for start, stop in (({}, 20), ({}, 20), ({"offset": 11, "answer_from": 20}, 23)):
        with connection(tmp_path, **start) as stream:
            stream.append(FRAMES[start.get("offset", 0) : stop])
            stream.truth(truth(("x", 0, stop)) if start else [])
    assert list(labels(tmp_path).values()) == ["?" * 20, "?" * 20, "xxx"]


def test_a_run_that_begins_like_an_earlier_one_is_another_recording(tmp_path):
    for action, stop in (("x", 3), ("y", 5)):
        with connection(tmp_path) as stream:
            stream.append(FRAMES[:stop])
            stream.truth(truth((action, 0, stop)))
    assert list(labels(tmp_path).values()) == ["xxx", "yyyyy"]


@pytest.mark.parametrize("activity", ["a", None])
def test_a_replay_fills_in_what_a_killed_replica_lost(tmp_path, activity):
    with connection(tmp_path, activity=activity) as stream:
        stream.append(FRAMES[:47])
    with connection(tmp_path, activity=activity, answer_from=50) as stream:
        stream.append(FRAMES)
    (whole,) = recordings(tmp_path)
    np.testing.assert_array_equal(whole.frames(), FRAMES)


def test_a_short_hole_is_unlabelled_and_a_long_one_parts_the_recording(tmp_path):
    for first, stop in ((0, 4), (6, 8), (10**9, 10**9 + 2)):
        with connection(tmp_path, activity="a", offset=first) as stream:
            stream.append(FRAMES[first % 90 :][: stop - first])
            stream.truth(truth(("x", 0, stop)))
    assert list(labels(tmp_path).values()) == ["xxxx??xx", "xx"]
    frames = recordings(tmp_path)[0].frames()
    np.testing.assert_array_equal(frames, FRAMES[[0, 1, 2, 3, 3, 3, 6, 7]])


@pytest.mark.parametrize(("activity", "gap"), [("a", 0), (None, 0), ("a", 20)])
def test_the_work_of_reading_grows_no_faster_than_the_reconnects(tmp_path, activity, gap):
    def lines_run(count):
        recorder, frames = Recorder(folder := tmp_path / str(count)), numbers(5000)
        for first in range(0, count * (2 + gap), 2 + gap):
            offset = first if gap else max(first - 2, 0)
            stream = recorder.open(
                MODEL, stream="cam", activity=activity, fps=1, offset=offset, answer_from=first
            )
            stream.append(frames[offset : first + 2])
            stream.truth(truth(("x", 0, first + 2)))
        recorder.close()
        lines, before = itertools.count(), sys.gettrace()

        def trace(*_):
            next(lines)
            return trace

        sys.settrace(trace)
        try:
            read = labels(folder)
        finally:
            sys.settrace(before)
        return next(lines), "".join(read.values())

    (few, _), (many, read) = map(lines_run, (50, 200))
    assert many < 4.4 * few
    assert read == "xx" * 200


def test_rows_added_the_next_day_fill_in_and_correct(tmp_path):
    with connection(tmp_path) as stream:
        stream.append(FRAMES[:5])
        stream.truth(truth(("x", 0, 3)))
    annotate(tmp_path, "cam,2,4,y\n")
    Recorder(tmp_path).close()
    assert list(labels(tmp_path).values()) == ["xxyy?"]
    annotate(tmp_path, "can,0,1,y\ncam,50,60,y\n")
    message = refusal(tmp_path)
    assert "line 3: found no recorded stream named 'can'" in message
    assert "line 4: it starts after the 5 s" in message


def test_case_makes_no_second_action(tmp_path):
    with connection(tmp_path, model=changed(actions=("take_cup", "a", "A"))) as stream:
        stream.append(FRAMES[:6])
        said = ("Take_Cup", "wash", "WASH ", "a", "A")
        stream.truth(truth(*((action, at, at + 1) for at, action in enumerate(said))))
    annotate(tmp_path, "cam,5,6,Wash\n")
    assert read_dataset(tmp_path).actions == ("A", "a", "take_cup", "wash")


def test_labels_are_stored_as_labels_and_models_are_told_apart(tmp_path):
    actions = tuple(f"a{number}" for number in range(1000))
    with connection(
        tmp_path, model=changed(input="labels", actions=actions, feature_dim=1000, name="names")
    ) as stream:
        assert stream.append(np.arange(100_000) % 1000)
        stream.append(np.eye(1000, dtype=np.float32)[:3])
        stream.truth(truth(("y", 0, 3)))
    assert size(tmp_path) < 420_000
    dataset = read_dataset(tmp_path, split="all")
    assert (len(dataset.train[0].labels), dataset.feature_dim) == (100_003, None)
    with connection(tmp_path, "other") as stream:
        stream.append(FRAMES)
    assert "pass --features" in refusal(tmp_path)
    assert [each.name[:6] for each in recordings(tmp_path, features="streams/line")] == ["other@"]


def test_parallel_actions_come_from_truth_or_else_from_the_frames(tmp_path):
    model = changed(input="labels", feature_dim=4, parallel=("hook", "clip"))
    rows = np.array([[1, 0, 0, 1], [1, 0, 1, 1], [0, 1, 1, 0]], np.float32)
    for beside in ([], [("Hook", 0, 1)]):
        with connection(tmp_path, model=model) as stream:
            stream.append(rows)
            stream.truth(truth(("x", 0, 2), ("y", 2, 3), *beside))
    dataset = read_dataset(tmp_path, split="all").renumbered("xy", model.parallel)
    sent, told = (each.frames().tolist() for each in dataset.train)
    assert sent == rows.tolist()
    assert told == [[1, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0]]


def test_a_table_with_tracks_overwrites_no_track(tmp_path):
    with connection(tmp_path) as stream:
        stream.append(FRAMES[:4])
    table = "video,start,end,action,track\ncam,0,4,x,phase\ncam,1,2,hook,tool\n"
    write(tmp_path, {"annotations.csv": table})
    assert "--track" in refusal(tmp_path)
    (only,) = recordings(tmp_path, track="phase")
    assert (only.segments.tolist(), only.parallel.tolist()) == ([[0, 4, 0]], [[1, 2, 0]])


def test_a_split_column_chooses_the_test_side(tmp_path):
    for name in "abc":
        with connection(tmp_path, name) as stream:
            stream.append(FRAMES[:4])
    write(tmp_path, {"annotations.csv": "video,start,end,action,split\nb,0,4,x,test\n"})
    assert [each.name[0] for each in read_dataset(tmp_path).test] == ["b"]


def test_pooled_steps_come_back_as_steps(tmp_path):
    model, steps = changed(statistics=("mean", "spread"), fps=50), numbers(4, width=10)
    with connection(tmp_path, model=model, pooled=True) as stream:
        stream.append(steps)
    with connection(tmp_path, model=model, fps=50) as stream:
        stream.append(FRAMES)
    dataset = read_dataset(tmp_path, split="all")
    pooled, plain = dataset.train
    np.testing.assert_array_equal(pooled.frames(), steps)
    assert (dataset.feature_dim, pooled.pooled, plain.pooled) == (5, (model.statistics, 50), None)


def test_a_stream_id_never_becomes_a_path(tmp_path):
    with connection(tmp_path / "kept", "../../elsewhere") as stream:
        stream.append(FRAMES)
    assert not [path for path in tmp_path.rglob("*") if "elsewhere" in path.name]
    assert recordings(tmp_path / "kept")[0].name.startswith("../../elsewhere@")


def test_files_cut_off_anywhere_stay_readable(tmp_path):
    with connection(tmp_path) as stream:
        stream.append(FRAMES[:10])
        stream.truth(truth(("x", 0, 10)))
    for path in [*tmp_path.rglob("*.jsonl"), *tmp_path.rglob("*.frames")]:
        whole = path.read_bytes()
        for cut in range(0, len(whole), 11):
            path.write_bytes(whole[:cut])
            for each in recordings(tmp_path):
                np.testing.assert_array_equal(each.frames(), FRAMES[: len(each.labels)])
        path.write_bytes(whole)


def test_recording_stops_at_its_cap_and_says_so_even_after_a_restart(tmp_path, caplog):
    replies = []
    for _ in range(2):
        with connection(tmp_path, None, max_bytes=20_000) as stream:
            frames = 10 * sum(stream.append(FRAMES[:10]) for _ in range(200))
            replies.append((frames, stream.truth(truth(("x", 0, 2000)))))
    assert 19_000 < size(tmp_path) <= 20_000
    assert "at its cap" in caplog.text
    (kept,) = recordings(tmp_path)
    assert kept.segments.tolist() == [[0, len(kept.labels), 0]]
    assert replies == [(len(kept.labels), True), (0, False)]


def test_a_server_acknowledges_no_truth_or_reset_as_saved_that_it_drops(bundle, tmp_path):
    (tmp_path / "streams").mkdir()
    (tmp_path / "streams/ballast").write_bytes(bytes(1 << 20))
    options = ["--record", tmp_path, "--max-record-mb", 1]
    with serving(bundle(), options=options) as server, wire.stream(server) as talk:
        replies = [
            talk(type="frames", labels=["cut"]),
            talk(type="truth", segments=[{"action": "cut", "start": 0, "end": 1}]),
            talk(type="reset"),
        ]
        assert [reply.get("recorded") for reply in replies] == [False] * 3
        assert server.metric("foreact_unrecorded_messages") == 2


def test_what_was_let_in_is_written_once_a_full_disk_has_room(tmp_path, monkeypatch, caplog):
    write_at, full = folder_module._write_at, [True, True]

    def fill_up(path, offset, content):
        if content and full:
            write_at(path, offset, content[:30])
            raise OSError(errno.ENOSPC, "No space left on device", full.pop())
        write_at(path, offset, content)

    monkeypatch.setattr(folder_module, "_write_at", fill_up)
    monkeypatch.setattr(writer, "RETRY_SECONDS", 0)
    monkeypatch.setattr(writer, "GATHER_SECONDS", 0)
    with connection(tmp_path) as stream:
        stream.append(FRAMES[:4])
        stream.truth(truth(("x", 0, 4)))
        eventually(lambda: not full)
        stream.append(FRAMES[4:8])
    np.testing.assert_array_equal(recordings(tmp_path)[0].frames(), FRAMES[:8])
    assert list(labels(tmp_path).values()) == ["xxxx????"]
    assert "No space left" in caplog.text


def test_a_stuck_disk_costs_frames_first_and_nothing_is_dropped_unsaid(tmp_path, monkeypatch):
    write_at, unstuck = folder_module._write_at, threading.Event()
    monkeypatch.setattr(writer, "MAX_QUEUED_FRAME_BYTES", 10_000)
    monkeypatch.setattr(writer, "MAX_QUEUED_BYTES", 12_000)
    monkeypatch.setattr(folder_module, "_write_at", lambda *a: unstuck.wait() and write_at(*a))
    recorder = Recorder(tmp_path)
    stream = recorder.open(MODEL, stream="cam", fps=1)
    frames = 100 * sum(stream.append(FRAMES) for _ in range(100))
    told = sum(stream.truth(truth(("x", 0, stop))) for stop in range(1, 101))
    assert 0 < frames < 1000 and 0 < told < 100 and not stream.reset()
    assert (recorder.dropped_frames, recorder.dropped_messages) == (10_000 - frames, 101 - told)
    unstuck.set()
    recorder.close()
    assert list(labels(tmp_path).values()) == ["x" * told + "?" * (frames - told)]


def test_files_may_be_moved_away_while_they_grow(tmp_path):
    recorder = Recorder(tmp_path)
    stream = recorder.open(MODEL, stream="cam", fps=1)
    stream.append(FRAMES[:40])
    stream.close()
    eventually(lambda: recorder.bytes_used)
    shutil.rmtree(tmp_path / "streams")
    stream.append(FRAMES[40:])
    stream.truth(truth(("x", 0, 50)))
    recorder.close()
    np.testing.assert_array_equal(recordings(tmp_path)[0].frames(), FRAMES[40:])
    assert list(labels(tmp_path).values()) == ["x" * 10 + "?" * 50]


def test_a_newer_format_is_refused(tmp_path):
    with connection(tmp_path) as stream:
        stream.append(FRAMES)
    (path,) = (tmp_path / "streams").rglob("*.jsonl")
    path.write_text(path.read_text().replace('"format":2', '"format":3'))
    assert "its format 3 is newer than 2; upgrade foreact" in refusal(tmp_path)


def test_streams_and_other_data_are_never_mixed_up(tmp_path):
    own = {"annotations.csv": HEADER + "a,0,100,x\n", "features/a.npy": FRAMES}
    with pytest.raises(DataError, match="a folder of their own"):
        Recorder(write(tmp_path, own))
    with connection(tmp_path / "recorded") as stream:
        stream.append(FRAMES)
    assert [each.name for each in recordings(tmp_path, fps=1)] == ["a"]
    (tmp_path / "features").rename(tmp_path / "streams")
    assert [each.name for each in recordings(tmp_path, fps=1, features="streams")] == ["a"]
