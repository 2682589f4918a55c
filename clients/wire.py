"""Steps into messages, and replies into predictions."""

from typing import Any

import numpy as np
import orjson

from foreact.core.errors import InputError
from foreact.core.info import Signature
from foreact.core.input.steps import Observation
from foreact.core.prediction import Guess, Moment, Onset, Prediction, Span
from foreact.core.question import Question
from foreact.core.rows import Floats, one_hot


def encode(fields: dict[str, Any]) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)


def encode_message(message: dict[str, Any], width: int) -> tuple[bytes, bool]:
    """A stream message for a model whose frames are `width` wide, and whether it is text."""
    if "partial" in message:
        partial = message["partial"]
        message = {**message, "partial": {**partial, "features": _fit(partial["features"], width)}}
    if "features" not in message:
        return encode(message), True
    steps = _fit(message["features"], width)
    if "partial" in message:
        return encode({**message, "features": steps}), True
    return steps.astype("<f4", copy=False).tobytes(), False


def question_fields(question: Question) -> dict[str, Any]:
    return question.model_dump(exclude_defaults=True)


def partial_fields(model: Signature, observation: Observation, steps: int) -> dict[str, Any]:
    """The trailing part of a step, if there is one, after so many whole `steps`."""
    if observation.partial is None:
        return {}
    seconds = min(max(observation.observed - steps * model.step, 1e-9), model.step)
    features = one_hot(observation.partial, model.feature_dim)[0]
    return {"partial": {"features": features, "seconds": seconds}}


def decode_prediction(reply: dict[str, Any]) -> Prediction:
    """Fields that a newer server adds are passed over."""
    prediction = Prediction(
        reply["model"], reply["version"], reply["observed"], _guess(reply["current"])
    )
    if "at" in reply:
        prediction.at = [
            Moment(moment["horizon"], [_guess(guess) for guess in moment["actions"]])
            for moment in reply["at"]
        ]
    elif "set" in reply:
        prediction.set = [
            Onset(onset["action"], onset["probability"], onset["start"]) for onset in reply["set"]
        ]
    else:
        prediction.timeline = [
            Span(span["action"], span["start"], span["end"], span["probability"])
            for span in reply["timeline"]
        ]
    return prediction


def _fit(scores: Floats, width: int) -> Floats:
    """Retraining appends actions to a label model, and a rollback takes them away again."""
    missing = width - scores.shape[-1]
    if not missing:
        return scores
    if missing > 0:
        return np.pad(scores, [(0, 0)] * (scores.ndim - 1) + [(0, missing)])
    if (scores.argmax(-1) >= width).any():
        raise InputError(
            "this stream holds an action that the version now served does not know; reset it",
            code="unknown_action",
        )
    return scores[..., :width].copy()


def _guess(fields: dict[str, Any]) -> Guess:
    return Guess(fields["action"], fields["probability"])
