"""Every ablation of both papers on split 1 of 50Salads' labels, beside three seeds of its base.

python -m benchmarks.ablations FOLDER_OF_50SALADS [tos|anticipatr]
"""

import sys
import tomllib
from pathlib import Path
from statistics import fmean

from foreact.core.readers import read_dataset
from foreact.training.benchmark import benchmark, default_folder
from foreact.training.config import make_config
from foreact.training.evaluation.protocols import make_tasks

STUDIES = tomllib.loads((Path(__file__).parents[1] / "configs" / "ablations.toml").read_text())
SEEDS = (0, 1, 2)


def config_for(family, change):
    base = STUDIES[family]["base"]
    network = base["network"] | change.get("network", {})
    return make_config(model=family, **base | change | {"network": network})


def main(folder, *families):
    dataset, source = read_dataset(Path(folder), fps=30, split=1), {"data": folder}

    def score(family, change):
        config, protocol = config_for(family, change), STUDIES[family]["protocol"]
        tasks, out = make_tasks([protocol]), default_folder(source, config)
        [result] = benchmark(lambda _: dataset, ["1"], tasks, config, out, data=source)
        return 100 * getattr(result.splits["1"], "mean" if protocol == "dense" else "top1")

    for family in families or STUDIES:
        base = [score(family, {"seed": seed}) for seed in SEEDS]
        mean, spread = fmean(base), max(base) - min(base)
        print(
            f"{family}, {STUDIES[family]['protocol']}: {mean:.1f}, seeds {spread:.1f} apart",
            flush=True,
        )
        for name, change in STUDIES[family]["variants"].items():
            gap = score(family, change) - mean
            verdict = "inconclusive" if abs(gap) <= spread else ""
            print(f"  {name:32} {mean + gap:5.1f} {gap:+5.1f} {verdict}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
