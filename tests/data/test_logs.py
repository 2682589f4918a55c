import csv
import io
import random
from datetime import datetime, timedelta

import numpy as np
import pytest

from foreact.core.errors import DataError
from foreact.core.info import Signature
from foreact.core.readers import make_dataset, read_dataset, read_input
from foreact.core.readers.logs import blocks
from tests.data.files import HEADER, refusal, write

BEGAN = datetime(2026, 3, 2, 23, 59, 50)


def log(folder, text, labels="a,0,20,x\n", **options):
    write(folder, {"annotations.csv": HEADER + labels, "features/a.csv": text})
    return read_dataset(folder, **options)


def lines(header, rows):
    return header + "\n" + "".join(f"{row}\n" for row in rows)


def model(*columns):
    times = {"fps": 10, "step": 1, "context": 9, "max_horizon": 9}
    return Signature(
        family="tos",
        input="features",
        actions=("a",),
        feature_dim=len(columns),
        columns=columns,
        **times,
    )


def dated(form):
    return lambda n: (BEGAN + timedelta(seconds=n / 10)).strftime(form)


CLOCKS = {
    "Time (s)": lambda n: f"{n / 10:.2E}",
    "t": lambda n: n / 10,
    "millis": lambda n: 2**32 - 5000 + 100 * n & 2**32 - 1,
    "timestamp": lambda n: 1_770_000_000_000_000_000 + n * 10**8,
    "TimeStamp": lambda n: 83_000 + 100 * n,
    "sensorTimestamp_sinceReboot(us)": lambda n: 5 * 10**9 + n * 10**5,
    "when": dated("%Y-%m-%d %H:%M:%S.%f"),
    "utc": dated("%Y-%m-%dT%H:%M:%S.%f+01:00"),
    "date": dated("%d/%m/%Y %H:%M:%S.%f"),
    "logged": dated("%m/%d/%Y %I:%M:%S.%f %p"),
    "saved": dated("%Y-%m-%d_%H-%M-%S-%f"),
    "stamp": dated("%Y%m%d%H%M%S"),
    "Date": dated("%a %b %d %H:%M:%S.%f CET %Y"),
    "Date time": lambda n: f"{46_083.375 + n / 864_000:.10f}",
    "time": dated("%H:%M:%S"),
    "sec,nanosec": lambda n: f"{1_770_000_000 + n // 10},{n % 10 * 10**8}",
    "sec,usec": lambda n: f"{1_770_000_000 + n // 10},{n % 10 * 10**5}",
    "time,ms": lambda n: f"09:00:{n // 10:02},{n % 10 * 100}",
    "hour,minute,second": lambda n: f"9,{(n + 550) // 600},{(n + 550) % 600 / 10}",
    "Hour,Min,Sec,ms": lambda n: f"9,{(n + 550) // 600},{(n + 550) % 600 // 10},{n % 10 * 100}",
    "timecode": lambda n: f"01:00:{n // 10:02}:{n % 10:02}",
    "frame": lambda n: n + 1,
    "Frame": lambda n: f"cam2_{n + 1}",
    "filename": lambda n: f"take3/img_{n:05}.JPG",
    "PacketCounter": lambda n: f"{(65_500 + n) % 65_536:05}",
    "": lambda n: n,
}


@pytest.mark.parametrize("name", CLOCKS)
def test_rows_are_placed_by_any_kind_of_clock(tmp_path, name):
    kept = [n for n in range(200) if not 50 <= n < 120]
    text = lines(f"{name},x,y", (f"{CLOCKS[name](n)},{n}.5,1" for n in kept))
    counts = name in ("frame", "Frame", "filename", "PacketCounter", "")
    dataset = log(tmp_path, text, fps=10 if counts else None)
    (recording,) = dataset.train
    assert (recording.fps, dataset.columns) == (10, ("x", "y"))
    expected = [n + 0.5 if n in kept else np.nan for n in range(200)]
    np.testing.assert_array_equal(recording.frames()[:, 0], expected)
    assert any("70 of 200 frames are missing" in note for note in dataset.notes)
    alone = read_input(tmp_path / "features/a.csv", model("y", "x"), fps=10 if counts else None)
    np.testing.assert_array_equal(alone.frames[:, 1], expected)


@pytest.mark.parametrize(
    "name",
    [
        lambda n: f"{n * n % 997}.jpg",
        lambda n: f"1403636579{n + n // 3:03}.png",
        lambda n: f"1305031102.{n + n // 3:03}.png",
        lambda n: f"img_{round(n * 1000 / 30)}.jpg",
        lambda n: f"img_{round(n * 2.5):04}.jpg",
        lambda n: f"IMG_20260302_09{n // 60:02}{n % 60:02}.jpg",
    ],
)
def test_names_of_pictures_that_count_no_frames_place_no_row(tmp_path, name):
    text = lines("file,x", (f"{name(n)},1.5" for n in range(200)))
    assert log(tmp_path, text, fps=10).train[0].frames().tolist() == [[1.5]] * 200


@pytest.mark.parametrize("fps", [3, 29.97, 52, 99.55, 400])
@pytest.mark.parametrize(("jitter", "lost"), [(0, 0), (0.3, 0.05), (0.1, 0.3)])
def test_jitter_and_lost_rows_shift_nothing(tmp_path, fps, jitter, lost):
    rng, frames = np.random.default_rng(0), np.arange(6000)
    kept = frames[(rng.random(6000) >= lost) & (frames // 500 != 3) | (frames == 0)]
    times = (kept + rng.uniform(-jitter, jitter, len(kept))) / fps + 1_770_000_000
    text = lines("time,x", (f"{time:.4f},{n}.5" for time, n in zip(times, kept, strict=True)))
    (recording,) = log(tmp_path, text, "a,0,5,x\n").train
    assert recording.fps == fps
    np.testing.assert_array_equal(recording.frames()[kept, 0], kept + 0.5)


def test_rows_that_come_in_packets_or_unevenly_keep_their_time(tmp_path):
    rng = np.random.default_rng(0)
    packets = np.arange(4000) // 10 / 5 + np.arange(4000) % 10 * 1e-4
    for times in (packets, np.cumsum(rng.exponential(1 / 50, 4000))):
        times -= times[0]
        (recording,) = log(tmp_path, lines("time,x", (f"{t:.4f},{t:.4f}" for t in times))).train
        found = recording.frames()[:, 0]
        assert recording.fps == pytest.approx(50, rel=0.1)
        assert np.nanmax(np.abs(found - np.arange(len(found)) / recording.fps)) < 0.2


def test_a_rate_that_disagrees_with_the_clock_is_refused(tmp_path):
    text = lines("time,x", (f"{n / 52:.4f},1" for n in range(1040)))
    assert log(tmp_path, text, fps=52.1).train[0].fps == 52.1
    assert "runs at 52 rows a second, but --fps says 50" in refusal(tmp_path, fps=50)


@pytest.mark.parametrize(
    ("begins", "labels", "first", "said"),
    [
        (500, "a,0,10,x\na,10,20,y\n", 510, "the first row is taken as 0 s"),
        (500, "a,500,510,x\na,510,520,y\n", 510, "the labels are taken to go by it"),
        (3, "a,0,10,x\na,10,23,y\n", 10, "the labels are taken to go by it"),
        (3, "a,0,10,x\na,10,20,y\n", 13, "the first row is taken as 0 s"),
    ],
)
def test_the_labels_settle_where_a_log_begins(tmp_path, begins, labels, first, said):
    times = begins + np.arange(200) / 10
    dataset = log(tmp_path, lines("time,x", (f"{t:.1f},{t:.1f}" for t in times)), labels)
    recording = dataset.train[0]
    assert recording.frames()[recording.segments[1, 0], 0] == first
    assert any(said in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("header", "tick", "labels", "fps"),
    [
        ("frame", lambda n: n, "a,0,5,x\na,5,20,y\n", 10),
        ("time", lambda n: 100 * n, "a,2,5,x\na,5,21,y\n", None),
        ("time", lambda n: 100 * n + 500_000, "a,502,505,x\na,505,521,y\n", None),
    ],
)
def test_a_log_that_begins_late_keeps_the_time_of_its_labels(tmp_path, header, tick, labels, fps):
    text = lines(f"{header},x", (f"{tick(n)},{n / 10}" for n in range(20, 210)))
    (recording,) = log(tmp_path, text, labels, fps=fps).train
    assert (recording.fps, recording.frames()[recording.segments[1, 0], 0]) == (10, 5)


def test_a_short_hole_does_not_lower_the_rate_of_a_coarse_clock(tmp_path):
    text = lines("time,x", (f"09:00:{n // 10:02},1" for n in range(200) if not 40 <= n < 70))
    assert log(tmp_path, text).train[0].fps == 10


def test_columns_that_give_the_answer_away_are_no_features(tmp_path):
    text = lines("time,subject,x,activity,Class ID", (f"{n},3,0.5,1,2" for n in range(20)))
    assert log(tmp_path, text).columns == ("x",)


@pytest.mark.parametrize("blank", [",", "nan,NaN", "NA,NA", "1,"])
def test_an_undetected_pose_is_a_missing_frame(tmp_path, blank):
    dataset = log(tmp_path, lines("x,y", [blank, "1,2", blank, "3,4"]), "a,0,4,x\n", fps=1)
    assert np.isnan(dataset.train[0].frames()).any(1).tolist() == [True, False, True, False]
    assert dataset.notes[0].startswith("2 of 4 frames are missing")
    alone = read_input(tmp_path / "features/a.csv", model("x", "y"), fps=1)
    np.testing.assert_array_equal(alone.frames, dataset.train[0].frames())


def test_a_row_for_each_landmark_reads_like_a_row_for_each_frame(tmp_path):
    rows = (f"{n},{mark},{n}.5,{mark}" for n in range(1, 21) if n != 7 for mark in range(12))
    dataset = log(tmp_path, lines("Frame,LandmarkID,X,Y", rows), fps=1)
    frames = dataset.train[0].frames()
    assert dataset.columns[:3] == ("0 x", "0 y", "1 x") and frames.shape == (20, 24)
    assert frames[7, -2:].tolist() == [8.5, 11] and np.isnan(frames[6]).all()
    with pytest.raises(DataError, match="line 3: expected one row for each 'Frame'"):
        log(tmp_path, lines("Frame,x", (f"{n // 3},1" for n in range(60))), fps=1)


@pytest.mark.parametrize("name", ["hand", "person_id", "Body part", "type"])
def test_sources_that_take_turns_are_not_mixed(tmp_path, name):
    rows = (f"{n},{who},{x}" for n in range(20) for who, x in (("left", 1), ("right", 2)))
    dataset = log(tmp_path, lines(f"time,{name},x", rows))
    assert dataset.train[0].frames().tolist() == [[1, 2]] * 20


def test_a_clock_that_cannot_be_read_is_not_passed_over(tmp_path):
    with pytest.raises(DataError, match="column 'time': expected a time like"):
        log(tmp_path, lines("time,x", (f"9h:{n}s,1" for n in range(20))), fps=1)


def test_text_and_empty_columns_are_left_out_however_late_they_show(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 500)
    rows = [f"{n / 10},ok,{n},,{n % 2 == 1},3,{'bump' * (n == 150)}" for n in range(200)]
    dataset = log(tmp_path, lines("time,state,x,spare,closed,label,event", rows))
    assert dataset.columns == ("x", "closed")
    assert dataset.train[0].frames()[151].tolist() == [151, 1]
    assert "'state' (text), 'spare' (empty), 'label' (a label), 'event' (text)" in dataset.notes[0]
    for row, cause in (
        ("17.1,ok,oops,,True,3,", "line 173, column 'x': expected a number"),
        ("2,ok,1,,True,3,", "line 173: expected rows in the order of 'time', got 2 after 17"),
    ):
        with pytest.raises(DataError, match=cause):
            log(tmp_path, lines("time,state,x,spare,closed,label,event", [*rows[:171], row]))


def test_a_wild_time_is_refused_before_it_fills_the_disk(tmp_path):
    with pytest.raises(DataError, match=r"line 202: 'time \(s\)' jumps so far"):
        log(tmp_path, lines("time (s),x", [*(f"{n / 10},1" for n in range(200)), "1e12,1"]))


def test_readings_whose_names_sound_like_clocks_stay_features(tmp_path):
    names = ("time_in_air", "index", "t", "step_count", "sensor", "min")
    rows = (f"{n % 7 / 10},{n % 5},{20 + n % 3},{n // 3},{n % 4},{n}" for n in range(20))
    assert log(tmp_path, lines(",".join(names), rows), fps=1).columns == names


@pytest.mark.parametrize("clock", ["{:.1f}", "17700000{:04.1f}", "2026-03-02T09:00:{:04.1f}Z"])
def test_a_log_without_a_header_keeps_its_first_row_and_is_placed_too(tmp_path, clock):
    text = "".join(f"{clock.format(n / 10)},{n},1\n" for n in range(200) if n != 7)
    frames = log(tmp_path, text).train[0].frames()
    assert frames[[0, 8]].tolist() == [[0, 1], [8, 1]]


def test_a_model_that_learned_from_a_clock_still_gets_it(tmp_path):
    path = write(tmp_path, {"a.csv": "time,elapsed,x\n0,0,7\n0.1,0.1,8\n"}) / "a.csv"
    assert read_input(path, model("elapsed", "x")).frames[1].tolist() == [np.float32(0.1), 8]


def test_a_data_frame_reads_like_its_file():
    class Frame(dict):
        columns = property(list)

    frame = Frame(time=[0, 0.5, 1.5], note=["a", "b", "c"], x=[1.0, 2.0, 4.0])
    dataset = make_dataset([{"video": "a", "start": 0, "end": 2, "action": "x"}], {"a": frame})
    assert (dataset.columns, dataset.train[0].fps) == (("x",), 2)
    np.testing.assert_array_equal(dataset.train[0].frames()[:, 0], [1, 2, np.nan, 4])


def random_table(seed):
    """Its text, and the frames that it stands for."""
    draw = random.Random(seed)
    count, width, digits = draw.randint(3, 12), draw.randint(1, 3), draw.choice([0, 1, 2, 4])
    size = draw.choice([1, 10, 10_000])
    values = np.random.default_rng(seed).uniform(-size, size, (count, width)).round(digits)
    columns = {"xyz"[n]: [f"{each:.{digits}f}" for each in values[:, n]] for n in range(width)}
    numbers = np.arange(count)
    if draw.random() < 0.6:
        numbers[-1] += 2
        columns["time"] = [f"{n / 10:.1f}" for n in numbers]
    if draw.random() < 0.5 and len(columns) > 1:
        columns = {name: [c.replace(".", ",") for c in cells] for name, cells in columns.items()}
    if draw.random() < 0.5:
        columns["note"] = draw.choices(["ok", "a, b; c", 'say "hi"', "a 1 b"], k=count)
    order, text = draw.sample(list(columns), len(columns)), io.StringIO()
    text.write(draw.choice(["", "\ufeff"]))
    csv.writer(
        text,
        delimiter=draw.choice(",;\t| "),
        quoting=draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=draw.choice(["\n", "\r\n", "\r"]),
    ).writerows([order, *zip(*(columns[name] for name in order), strict=True)])
    frames = np.full((numbers[-1] + 1, width), np.nan, np.float32)
    frames[numbers] = values
    return text.getvalue(), frames


def test_a_table_reads_alike_whatever_its_separator_quotes_line_ends_and_order(tmp_path):
    for text, frames in map(random_table, range(300)):
        path = write(tmp_path, {"a.csv": text}) / "a.csv"
        found = read_input(path, model(*"xyz"[: frames.shape[1]]), fps=10).frames
        np.testing.assert_array_equal(found, frames, text)


@pytest.mark.parametrize("fps", [None, 50])
@pytest.mark.parametrize("ticks", [200, 20_000])
def test_both_units_of_an_xsens_clock_give_the_true_rate(tmp_path, ticks, fps):
    text = lines("SampleTimeFine,Acc_X", (f"{7_000_000 + n * ticks},{n % 7}" for n in range(1000)))
    [recording] = log(tmp_path, text, split="all", fps=fps).train
    assert (recording.fps, len(recording.frames())) == (50, 1000)
