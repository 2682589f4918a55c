"""Video to features. Importing this is cheap: PyAV and torch load when a video is opened."""

from foreact.video.sources import is_live, is_video
from foreact.video.watching import Batch, watch

__all__ = ["Batch", "is_live", "is_video", "watch"]
