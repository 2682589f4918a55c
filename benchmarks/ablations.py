"""What each part of the `online` presets is worth, on two splits of 50Salads' labels.

python -m benchmarks.ablations FOLDER_OF_50SALADS
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

import foreact
from foreact.export import export
from foreact.training.config import make_config
from foreact.training.train import train

SPLITS = (1, 2)
HORIZONS = (1, 5, 10, 30, 60)
VARIANTS = {
    "tos": {},
    "no summary": {"network": {"remembers": False}},
    "nothing invented": {"invented": 0},
    "tos, no time": {"network": {"conditioned": False, "skip": "none"}},
    "anticipatr": {"model": "anticipatr"},
    "anticipatr, one query": {"model": "anticipatr", "network": {"queries": 1}},
}


def score(dataset, settings):
    with tempfile.TemporaryDirectory() as folder:
        run, bundle = Path(folder, "run"), Path(folder, "bundle")
        train(dataset, make_config(**settings), run)
        export(run, bundle)
        online = foreact.evaluate(bundle, dataset, horizon=HORIZONS)
        timing = foreact.evaluate(bundle, dataset, "timing")
    return 100 * online.top1, 100 * timing.next.model, timing.end.model


def main(folder):
    datasets = [foreact.read_dataset(folder, fps=30, split=split) for split in SPLITS]
    print(f"{'':24} top-1   next   error in the end, s")
    for name, settings in VARIANTS.items():
        means = map(fmean, zip(*(score(dataset, settings) for dataset in datasets), strict=True))
        print(f"{name:24}", *(f"{mean:5.1f} " for mean in means), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
