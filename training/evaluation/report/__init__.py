"""An evaluation as one HTML file that needs no script, no network and no other file."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from foreact.core.files import atomic
from foreact.training.evaluation.online import OnlineScores
from foreact.training.evaluation.report.attention import average_attention
from foreact.training.evaluation.report.timelines import showcase
from foreact.training.evaluation.scores import Scores
from foreact.training.evaluation.trial import Trial


def write_report(
    path: Path, bundle: Path, trial: Trial, online: OnlineScores, others: Sequence[Scores] = ()
) -> None:
    """The pictures come from the `online` scores; those of `others` add their tables."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html.jinja").render(
        info=trial.model.info,
        online=online,
        others=others,
        notes=dict.fromkeys(note for scores in (online, *others) for note in scores.notes),
        timelines=showcase(trial, online),
        attention=average_attention(bundle, trial, online),
    )
    with atomic(path) as draft:
        draft.write_text(page, "utf-8")
