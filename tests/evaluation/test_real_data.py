"""The published "repeat" figures, which check a scorer to the last digit given."""

import numpy as np
import pytest

from foreact.core.readers import list_splits, read_dataset
from foreact.training.evaluation import Trial, score_alerts, score_future_set
from foreact.training.evaluation.future_set import cut_examples
from foreact.training.evaluation.protocols import make_tasks, read_frequent
from tests.evaluation.known import echo, hurried

FPS = {"breakfast": 15, "50salads": 30}
REPEAT = {
    "breakfast": (
        "96.0 81.8 68.7 47.8 38.3",
        "63.69 50.29 43.79 34.70 68.35 54.21 44.29 36.03",
        "18.3 14.7 13.0 11.3 22.2 18.9 17.0 14.5",
    ),
    "50salads": (
        "95.1 75.9 56.2 18.1 3.8",
        "37.21 24.33 18.51 8.27 39.32 18.76 11.44 5.56",
        "22.8 15.2 12.7 7.1 29.0 14.6 9.9 6.0",
    ),
}


@pytest.mark.parametrize("name", REPEAT)
def test_repeat_and_a_model_that_repeats_both_get_the_published_figures(real_data, name):
    root, figures = real_data / name, [[], [], []]
    tasks = make_tasks(["online", "dense"], recognised=f"{root}/decoded/split{{split}}")
    for split in list_splits(root):
        dataset = read_dataset(root, fps=FPS[name], split=split)
        trial = Trial(echo(dataset.actions), dataset.test, dataset.actions)
        online, *dense = (task.for_split(split).score(trial) for task in tasks)
        figures[0].append([(row.model.top1, row.repeat.top1) for row in online.horizons])
        for by_split, scores in zip(figures[1:], dense, strict=True):
            by_split.append([(cell.model, cell.repeat) for cell in scores.cells])
    for by_split, published in zip(figures, REPEAT[name], strict=True):
        digits = len(published.rpartition(".")[2])
        for row in 100 * np.mean(by_split, axis=0).T:
            assert " ".join(f"{figure:.{digits}f}" for figure in row) == published


def test_the_timer_keeps_its_score_on_jigsaws(real_data):
    dataset = read_dataset(real_data / "jigsaws", fps=30, split=1, labels_only=True)
    timer = score_alerts(Trial.of(hurried(dataset.actions), dataset), lead=8).all.timer
    assert (timer.onsets, timer.alerts, round(100 * timer.f1, 1)) == (91, 96, 48.1)


def test_future_set_has_the_examples_and_verbs_of_ego_topo(real_data):
    root = real_data / "epic55" / "egotopo_split"
    dataset = read_dataset(root, fps=60, labels_only=True)
    trial = Trial(echo(dataset.actions), dataset.test, dataset.actions)
    scores = score_future_set(trial, frequent=read_frequent(root))
    assert scores.examples == 172
    assert (scores.all.actions, scores.frequent.actions, scores.rare.actions) == (81, 26, 55)
    training_cuts = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
    assert len(list(cut_examples(dataset.train, training_cuts))) == 1251
