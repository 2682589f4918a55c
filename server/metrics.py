"""Every Prometheus series. No label value is ever chosen by a client."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)

REQUESTS = Counter("foreact_requests", "HTTP requests.", ["route", "status"])
REQUEST_SECONDS = Histogram(
    "foreact_request_seconds", "Time to answer POST /anticipate.", buckets=_SECONDS
)
PREDICTIONS = Counter("foreact_predictions", "Predictions made.", ["model", "transport"])
UNFAMILIAR = Counter("foreact_unfamiliar", "Predictions with `familiar` below 0.01.", ["model"])
ALERTS = Counter("foreact_alerts", "Changes in the state of watches.", ["model", "state"])
REJECTIONS = Counter("foreact_rejections", "Refusals and errors, by their code.", ["reason"])

READY = Gauge("foreact_ready", "1 while new work is accepted.")
OPEN_STREAMS = Gauge("foreact_open_streams", "Streams that have started.")
MAX_STREAMS = Gauge("foreact_max_streams", "The limit on open streams.")
STATE_BYTES = Gauge("foreact_stream_state_bytes", "The state that open streams hold.")
FOLLOWERS = Gauge("foreact_followers", "Readers of streams' events.")
MESSAGE_BYTES = Gauge("foreact_message_bytes", "Streams' messages that await their reply.")
TASKS = Gauge("foreact_tasks", "Tasks on the event loop.")

QUEUE_DEPTH = Gauge("foreact_queue_depth", "Jobs waiting or running.")
QUEUE_SECONDS = Histogram(
    "foreact_queue_seconds", "The wait of each batch's first job.", ["lane"], buckets=_SECONDS
)
INFERENCE_SECONDS = Histogram(
    "foreact_inference_seconds", "Time to run a batch.", ["lane"], buckets=_SECONDS
)
BATCH_SIZE = Histogram("foreact_batch_size", "Jobs in a batch.", ["lane"], buckets=_SIZES)

MODEL_INFO = Gauge(
    "foreact_model_info", "The current models.", ["model", "version", "family", "device", "backend"]
)
MODEL_LOADS = Counter("foreact_model_loads", "Attempts to load a bundle.", ["result"])
MODEL_REFUSED = Gauge(
    "foreact_model_refused", "1 while the published version cannot be loaded.", ["model"]
)
LOADED_VERSIONS = Gauge("foreact_loaded_versions", "Versions in memory, current or still in use.")

SCORED = Counter("foreact_scored", "Predictions compared with truth.", ["model", "horizon"])
CORRECT = Counter(
    "foreact_correct", "Those of them that were right.", ["model", "horizon", "predictor"]
)

RECORDED_BYTES = Gauge("foreact_recorded_bytes", "The size of the --record folder.")
UNRECORDED_FRAMES = Gauge("foreact_unrecorded_frames", "Frames that could not be recorded.")
UNRECORDED_MESSAGES = Gauge("foreact_unrecorded_messages", "The same for truth and resets.")
BROKER_DISCONNECTED = Gauge("foreact_broker_disconnected", "1 while the broker is out of reach.")

# A rate or an alert cannot see the first increase of a series that did not exist before it.
for _reason in ("busy", "internal", "slow_reader", "unauthorized"):
    REJECTIONS.labels(_reason)
for _result in ("loaded", "refused"):
    MODEL_LOADS.labels(_result)
