"""Score a bundle on labelled recordings, through the code that serves it. No torch."""

from foreact.training.evaluation.alerts import AlertScores, score_alerts
from foreact.training.evaluation.dense import DenseScores, score_dense
from foreact.training.evaluation.future_set import FutureSetScores, score_future_set
from foreact.training.evaluation.next_action import NextActionScores, score_next_action
from foreact.training.evaluation.online import OnlineScores, score_online, score_sparse
from foreact.training.evaluation.timing import TimingScores, score_timing
from foreact.training.evaluation.trial import Trial

__all__ = [
    "AlertScores",
    "DenseScores",
    "FutureSetScores",
    "NextActionScores",
    "OnlineScores",
    "TimingScores",
    "Trial",
    "score_alerts",
    "score_dense",
    "score_future_set",
    "score_next_action",
    "score_online",
    "score_sparse",
    "score_timing",
]
