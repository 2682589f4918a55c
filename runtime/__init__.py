"""Run a bundle in process: `load(path).anticipate(...)` and `.stream(...)`."""

from foreact.runtime.model import EMBEDDED, Model, load
from foreact.runtime.stream import Stream

__all__ = ["EMBEDDED", "Model", "Stream", "load"]
