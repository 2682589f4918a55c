"""What a new version of a model may change without breaking the clients of the old one."""

from foreact.core.errors import quoted
from foreact.core.info import Signature
from foreact.core.manifest import Manifest


def input_changes(old: Signature, new: Signature) -> list[str]:
    """Why steps made for `old` would not suit `new`. A label model's actions go by name."""
    labels = old.input == new.input == "labels"
    fields = ["step"] if labels else ["input", "feature_dim", "step", "statistics"]
    if len(new.statistics) > 1:  # Only a mean is the same at every frame rate.
        fields.append("fps")
    changes = [
        f"{field} from {getattr(old, field)} to {getattr(new, field)}"
        for field in fields
        if getattr(old, field) != getattr(new, field)
    ]
    if not labels and old.columns and new.columns and old.columns != new.columns:
        changes.append("the names or the order of its feature columns")
    # A backbone's name only says where it is kept.
    before, after = (
        model.backbone and (model.backbone.fingerprint, model.backbone.fps) for model in (old, new)
    )
    if before != after:
        changes.append("the backbone that makes its features")
    return changes


def breaking_changes(old: Manifest, new: Manifest) -> list[str]:
    """Why a client that works with `old` might fail with `new`, as phrases after "it"."""
    changes = [f"changes {change}" for change in input_changes(old, new)]
    # Clients keep `context` seconds of frames to resume with.
    if new.context > old.context:
        changes.append(f"changes context from {old.context:g} s to a longer {new.context:g} s")
    if new.max_horizon < old.max_horizon:
        changes.append(
            f"changes max_horizon from {old.max_horizon:g} s to a shorter {new.max_horizon:g} s"
        )
    if old.knots and not new.knots:
        changes.append("cannot answer when, next or watch")
    lacking = {*old.actions} - {*new.actions} | {*old.parallel} - {*new.parallel}
    if lacking:
        changes.append(f"lacks the actions {quoted(sorted(lacking))}")
    elif old.input == new.input == "labels" and not _only_appends(old, new):
        changes.append("changes the order of the actions that its class scores stand for")
    return changes


def _only_appends(old: Signature, new: Signature) -> bool:
    main = old.feature_dim - len(old.parallel)
    return (
        new.actions[:main] == old.actions[:main]
        and new.parallel[: len(old.parallel)] == old.parallel
    )
