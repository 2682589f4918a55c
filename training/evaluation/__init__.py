"""Score a bundle on labelled recordings, through the code that serves it. No torch."""

from foreact.training.evaluation.dense import DenseScores, score_dense
from foreact.training.evaluation.future_set import FutureSetScores, score_future_set
from foreact.training.evaluation.next_action import NextActionScores, score_next_action
from foreact.training.evaluation.online import OnlineScores, score_online, score_sparse
from foreact.training.evaluation.trial import Trial

__all__ = [
    "DenseScores",
    "FutureSetScores",
    "NextActionScores",
    "OnlineScores",
    "Trial",
    "score_dense",
    "score_future_set",
    "score_next_action",
    "score_online",
    "score_sparse",
]
