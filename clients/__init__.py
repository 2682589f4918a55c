"""Clients of a foreact server, with the methods and results of `foreact.runtime` models."""

from foreact.clients.client import AsyncClient, Client
from foreact.clients.endpoint import RefusedError, UnavailableError
from foreact.clients.stream import AsyncStream, Stream
from foreact.core.errors import ForeactError, InputError
from foreact.core.input.stream import LivePrediction
from foreact.core.prediction import Prediction

__all__ = [
    "AsyncClient",
    "AsyncStream",
    "Client",
    "ForeactError",
    "InputError",
    "LivePrediction",
    "Prediction",
    "RefusedError",
    "Stream",
    "UnavailableError",
]
