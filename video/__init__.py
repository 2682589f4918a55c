"""Video to features. Importing this is cheap: PyAV and onnxruntime load when a video is opened."""

from foreact.video.opening import open_video
from foreact.video.sources import is_video

__all__ = ["is_video", "open_video"]
