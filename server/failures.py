"""How an error reaches a client: its status, its close code, and its trace in the metrics."""

from foreact.core.errors import ForeactError
from foreact.core.protocol import Close
from foreact.server import metrics
from foreact.server.logs import log_exception

STATUSES = {
    "invalid_json": 400,
    "invalid_npy": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "unknown_model": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "too_large": 413,
    "departed": 499,
    "internal": 500,
    "busy": 503,
    "draining": 503,
    "not_ready": 503,
    "stalled": 503,
}
"""Any other code is a 422."""

CLOSES = {
    "unauthorized": Close.REFUSED,
    "busy": Close.BUSY,
    "not_ready": Close.BUSY,
    "draining": Close.RECONNECT,
}
"""After any other error a stream stays open."""


class WrongMethod(ForeactError):
    code = "method_not_allowed"

    def __init__(self, allowed: str, method: str) -> None:
        super().__init__(f"expected the method {allowed}, got {method}")
        self.allowed = allowed


def busy(reason: str) -> ForeactError:
    return ForeactError(f"the server is busy: {reason}; try again shortly", code="busy")


def error_head(error: ForeactError) -> tuple[int, list[tuple[str, str]]]:
    """The status of an error's response, and the headers that go with it."""
    status = STATUSES.get(error.code, 422)
    if isinstance(error, WrongMethod):
        return status, [("allow", error.allowed)]
    return status, {401: [("www-authenticate", "Bearer")], 503: [("retry-after", "1")]}.get(
        status, []
    )


def reported(error: Exception, request_id: str) -> ForeactError:
    """Count the exception being handled, and return what the client may know of it."""
    if not isinstance(error, ForeactError):
        log_exception("internal_error", request_id=request_id)
        error = ForeactError(f"the server failed; see {request_id} in its log", code="internal")
    metrics.REJECTIONS.labels(error.code).inc()
    return error
