"""The parts that all the routes of one server share."""

from foreact.core.recording.recorder import Recorder
from foreact.server import metrics
from foreact.server.admission import Admission
from foreact.server.catalog import Catalog
from foreact.server.channels import Channels
from foreact.server.mqtt_channels import MqttChannels
from foreact.server.scheduler import Scheduler
from foreact.server.settings import MB, Settings


class Replica:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.limits = limits = settings.limits
        self.channels = Channels() if settings.mqtt is None else MqttChannels(settings.mqtt)
        self.catalog = Catalog(settings)
        self.scheduler = Scheduler()
        self.admission = Admission(limits, self.catalog, self.scheduler)
        self.recorder = None
        if settings.record is not None:
            recorder = Recorder(settings.record, max_bytes=limits.max_record_mb * MB)
            self.recorder = recorder
            metrics.RECORDED_BYTES.set_function(lambda: recorder.bytes_used)
            metrics.UNRECORDED_FRAMES.set_function(lambda: recorder.dropped_frames)
            metrics.UNRECORDED_MESSAGES.set_function(lambda: recorder.dropped_messages)
        metrics.QUEUE_DEPTH.set_function(lambda: self.scheduler.depth)
