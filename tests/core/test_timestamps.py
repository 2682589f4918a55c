import numpy as np
import pytest

from foreact.core.errors import InputError
from foreact.core.input.intake import Intake, Rewind
from foreact.core.input.timestamps import place_rows
from foreact.core.rows import one_hot
from tests import tiny

RATES = (0.4, 0.5, 1, 2.5, 15, 29.97, 30)
EPOCH = 1.8e9


def start(input="features", fps=30, offset=0, max_gap=None, **changes):
    return Intake.start(
        tiny.signature(input=input, **changes), fps=fps, offset=offset, max_gap=max_gap
    )


def pooled(intake, frames, times=None, cuts=()):
    """The final intake and all the steps, with the frames sent in chunks that end at `cuts`."""
    steps = []
    for chunk in np.split(np.arange(len(frames)), cuts):
        if len(chunk):
            intake, updates = intake.push(
                frames[chunk], None, None if times is None else times[chunk]
            )
            steps += [update.observation.steps for update in updates]
    return intake, np.concatenate(steps)


def some_cuts(random, frames):
    return np.sort(random.integers(0, frames, random.integers(0, frames)))


@pytest.mark.parametrize("input", ["features", "labels"])
@pytest.mark.parametrize("fps", RATES)
def test_jitter_under_half_a_frame_changes_nothing(input, fps):
    random = np.random.default_rng(1)
    intake = start(input, fps, offset=int(random.integers(100)), step=random.choice([0.5, 1, 2]))
    frames = random.random((200, intake.model.feature_dim), np.float32)
    times = EPOCH + (np.arange(200) + random.uniform(-0.24, 0.24, 200)) / fps

    counted, expected = pooled(intake, frames)
    timed, steps = pooled(intake, frames, times, some_cuts(random, 200))

    np.testing.assert_allclose(steps, expected, atol=1e-6)
    assert timed.pooler.observed == counted.pooler.observed
    if counted.pooler.partial is None:
        assert timed.pooler.partial is None
    else:
        np.testing.assert_allclose(timed.pooler.partial, counted.pooler.partial, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fps", [1, 15, 29.97])
def test_an_hour_of_jitter_with_a_tenth_of_the_frames_lost_does_not_drift(seed, fps):
    random = np.random.default_rng(seed)
    true = np.arange(round(3600 * fps)) / fps
    true = true[(random.random(len(true)) > 0.1) | (true == 0)]
    times = EPOCH + true + np.append(0, random.uniform(-0.7, 0.7, len(true) - 1) / fps)
    # Each frame shows the time at which it was taken, so each step says where it stands.
    frames = np.repeat(true[:, None], 8, 1).astype(np.float32)

    intake, steps = pooled(
        start(fps=fps), frames, times, np.sort(random.integers(0, len(true), 50))
    )

    assert intake.activity == 0
    assert intake.pooler.observed == pytest.approx(true[-1] + 1 / fps, abs=1.01 / fps)
    lag = np.arange(len(steps)) + 0.5 - 0.5 / fps - steps[:, 0]
    assert abs(lag[-600:].mean() - lag[:600].mean()) < 0.15 / fps
    assert np.abs(lag).max() < 6 / fps


@pytest.mark.parametrize("seed", range(20))
def test_uneven_times_give_the_same_steps_in_any_chunks(seed):
    random = np.random.default_rng(seed)
    intake = start(random.choice(["features", "labels"]), random.choice([None, *RATES]), max_gap=4)
    if seed % 4 == 0:
        intake = start(fps=None, max_gap=4, statistics=("mean", "spread", "trend", "pitch"))
    frames = random.random((80, intake.model.feature_dim), np.float32)
    times = np.cumsum(random.exponential(1, 80) * random.choice([0, 0.05, 1, 2], 80))

    whole, expected = pooled(intake, frames, times)
    chunked, steps = pooled(intake, frames, times, some_cuts(random, 80))

    np.testing.assert_allclose(steps, expected, atol=1e-6)
    assert (chunked.activity, chunked.pooler.frames) == (whole.activity, whole.pooler.frames)


def test_rows_of_a_log_keep_their_time_through_holes_packets_and_duplicates():
    times = np.array([0.01, 0.09, 0.2, 0.2, 0.3, 1, 1, 1, 1.4, 9, 9])
    assert place_rows(100 + times, 10, 100).tolist() == [0, 1, 2, 2, 3, 10, 11, 12, 14, 90, 91]


def test_a_short_gap_repeats_the_last_step():
    frames = np.repeat([[1], [3], [7], [9]], 8, 1)
    intake, steps = pooled(start(fps=2), frames, np.array([10, 10.5, 14, 14.5]))
    assert steps[:, 0].tolist() == [2, 2, 2, 2, 8]
    assert (intake.activity, intake.pooler.observed) == (0, 5)


def test_a_long_gap_starts_a_new_activity_and_says_so(caplog):
    intake, updates = start(fps=1).push(np.ones((4, 8)), None, [0, 1, 1e12, 1e12 + 1])
    assert [(activity, seen.observed) for activity, seen in updates] == [(0, 2), (1, 2)]
    assert intake.activity == 1
    assert "a new activity begins" in caplog.text


def test_labels_that_come_only_when_they_change_hold_until_the_next():
    intake, [(_, seen)] = start("labels", None).push(None, ["take", "cut", "mix"], [5, 7.4, 42.2])
    assert seen.steps.argmax(1).tolist() == [1, 1] + [2] * 35
    np.testing.assert_array_equal(seen.partial, one_hot(np.array([3]), 5))
    assert intake.pooler.observed == pytest.approx(37.2, abs=0.002)


def test_a_clock_that_steps_back_a_little_loses_no_frame():
    frames = np.repeat([[0], [3], [6], [7]], 8, 1)
    _, steps = pooled(start(fps=None), frames, np.array([0, 0.5, 0.3, 1.2]))
    assert steps[:, 0].tolist() == [3]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ([5], "one a frame"),
        ([[5, 6]], "one a frame"),
        ([5, np.nan], "finite"),
        (["5", "6"], "finite"),
        ([5, [6, 7]], "finite"),
        ([9, 2], "in order"),
        ([0, 5], "in order"),
        (None, "all frames"),
    ],
)
def test_wrong_times_name_the_cause(times, cause):
    intake, _ = start().push(np.ones((1, 8)), None, 4.0)
    with pytest.raises(InputError, match=cause):
        intake.push(np.ones((2, 8)), None, times)


def one_by_one(intake, frames, times):
    """The final intake, all the steps, and the errors."""
    steps, errors = [], []
    for frame, moment in zip(frames, times, strict=True):
        try:
            intake, updates = intake.push([frame], None, [moment])
            for update in updates:
                if isinstance(update, Rewind):
                    del steps[round(update.observation.observed) :]
                else:
                    steps += list(update.observation.steps)
        except InputError as error:
            errors.append(str(error))
    return intake, np.array(steps), errors


@pytest.mark.parametrize("fps", [1, 30, 200, None])
@pytest.mark.parametrize("origin", [0, EPOCH])
@pytest.mark.parametrize(("unit", "factor"), [("milli", 1e3), ("micro", 1e6), ("nano", 1e9)])
def test_times_in_another_unit_are_refused_by_its_name(fps, origin, unit, factor):
    intake = start(fps=fps)
    frames, times = np.ones((40, 8)), (origin + np.arange(40) / (fps or intake.model.fps)) * factor
    with pytest.raises(InputError, match=f"{unit}seconds"):
        intake.push(frames, None, times)
    _, steps, errors = one_by_one(intake, frames, times)
    assert len(errors) >= 36 and all(f"{unit}seconds" in error for error in errors)
    assert len(steps) <= 2, "no time was filled in"


@pytest.mark.parametrize(("rate", "refused"), [(25, True), (100, True), (52, False)])
def test_times_show_a_rate_that_a_model_of_statistics_cannot_take(rate, refused):
    intake = Intake.start(
        tiny.signature(input="features", fps=50, statistics=("mean", "pitch")),
        fps=50,
        offset=0,
        max_gap=None,
    )
    times = (np.arange(200) + np.random.default_rng(0).uniform(-0.2, 0.2, 200)) / rate
    errors = one_by_one(intake, np.ones((200, 8)), times)[2]
    assert len(errors) > 160 if refused else not errors
    assert all("about 50 frames a second" in error for error in errors)


@pytest.mark.parametrize("fps", [30, 1, None])
@pytest.mark.parametrize("jump", [5, 20, 3600, 1e9, 1e15])
def test_one_wild_time_changes_nothing(fps, jump):
    frames = np.random.default_rng(0).random((150, 8), np.float32)
    times = EPOCH + np.arange(150) / (fps or 4)
    clean, expected = pooled(start(fps=fps), frames, times)
    times[41] += jump
    singly, steps, errors = one_by_one(start(fps=fps), frames, times)
    whole, at_once = pooled(start(fps=fps), frames, times)

    assert not errors
    for intake, found in ((singly, steps), (whole, at_once)):
        np.testing.assert_allclose(found, expected, atol=1e-6)
        assert (intake.activity, intake.pooler.frames) == (0, clean.pooler.frames)


@pytest.mark.parametrize("fps", [5, 1, None])
def test_a_late_copy_of_the_frame_before_a_true_gap_undoes_nothing(fps):
    times = EPOCH + np.r_[np.arange(0, 10, 1 / (fps or 1)), np.arange(15, 25, 1 / (fps or 1))]
    frames = np.random.default_rng(0).random((len(times), 8), np.float32)
    order = np.insert(np.arange(len(times)), -2, len(times) // 2 - 1)
    intake = Intake.start(tiny.signature(input="features"), fps=fps, offset=0, max_gap=None)
    _, steps, errors = one_by_one(intake, frames[order], times[order])
    np.testing.assert_array_equal(steps, one_by_one(intake, frames, times)[1])
    assert len(errors) == 1


@pytest.mark.parametrize(
    ("fps", "wild", "jump", "failures"),
    [(1, slice(41, 99), 3600, 0), (30, [41, 42], 3600, 0), (30, [0], 3600, 1),
     (30, [41], -3600, 1), (30, slice(60, None), -3600, 1)],
)  # fmt: skip
def test_good_frames_go_on_after_a_wild_time_that_could_not_be_told(fps, wild, jump, failures):
    times = EPOCH + np.arange(150) / fps
    times[wild] += jump
    _, steps, errors = one_by_one(start(fps=fps), np.ones((150, 8)), times)
    assert len(errors) == failures
    assert len(steps) >= 150 // fps - 1


def test_masked_frames_are_missing_also_after_labels():
    intake, _ = start("labels", fps=2).push(None, ["cut"] * 3, None)
    _, [(_, seen)] = intake.push(np.ma.masked_invalid(np.full((3, 5), np.nan)), None, None)
    assert seen.steps.argmax(1).tolist() == [2, 2]


def test_frames_need_a_rate_or_times():
    with pytest.raises(InputError, match="expected times"):
        start(fps=None).push(np.ones((2, 8)), None, None)


@pytest.mark.parametrize("max_gap", [0, -1, float("inf"), float("nan"), "long"])
def test_max_gap_is_finite(max_gap):
    with pytest.raises(InputError, match="max_gap"):
        start(max_gap=max_gap)


def test_live_labels_in_milliseconds_are_refused_by_their_pace(monkeypatch):
    def play(unit):
        intake = start("labels", None, max_gap=100)
        for count in range(20):
            monkeypatch.setattr("time.monotonic", lambda now=count / 30: now)
            intake, _ = intake.push(None, ["cut"], [count / 30 * unit])

    play(1)
    play(100)
    with pytest.raises(InputError, match="milliseconds"):
        play(1000)
