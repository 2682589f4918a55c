"""Online action anticipation: what will this person do, and when?

Each name is imported when it is first used, so serving and the clients never load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foreact.clients import AsyncClient as AsyncClient
    from foreact.clients import Client as Client
    from foreact.core.dataset import Dataset as Dataset
    from foreact.core.errors import ForeactError as ForeactError
    from foreact.core.prediction import Prediction as Prediction
    from foreact.datasets import dataset as dataset
    from foreact.datasets import read_dataset as read_dataset
    from foreact.learning import train as train
    from foreact.runtime import Model as Model
    from foreact.runtime import load as load
    from foreact.scoring import evaluate as evaluate

    __version__: str

_HOMES = {
    "AsyncClient": "clients",
    "Client": "clients",
    "Dataset": "core.dataset",
    "ForeactError": "core.errors",
    "Model": "runtime",
    "Prediction": "core.prediction",
    "dataset": "datasets",
    "evaluate": "scoring",
    "load": "runtime",
    "read_dataset": "datasets",
    "train": "learning",
}

if not TYPE_CHECKING:  # A type checker would take any misspelled name for one of these.
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("foreact")
        if name not in _HOMES:
            raise AttributeError(f"module 'foreact' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"foreact.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*_HOMES, "__version__"]
