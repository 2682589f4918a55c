"""Videos whose every picture says when it was taken, and a backbone small enough for tests."""

import io
import json
import socket
import threading
from contextlib import contextmanager
from fractions import Fraction

import av
import numpy as np


def grey(level):
    return np.full((48, 64, 3), level, np.uint8)


def write_video(target, pictures, *, rotation=0, format=None):
    """`pictures` are (seconds, pixels); a generator that waits between them makes a live feed."""
    with av.open(target if format else str(target), "w", format) as container:
        options = {"qp": "0", "tune": "zerolatency", "preset": "ultrafast", "g": "10"}
        stream = container.add_stream("libx264", rate=10, options=options)
        stream.width, stream.height = 64, 48
        stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for seconds, pixels in pictures:
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = round(seconds * 1000), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return target


def noise(seconds, seed=0):
    """Ten pictures a second, no two alike."""
    random = np.random.default_rng(seed)
    blocks = random.integers(0, 256, (round(seconds * 10), 3, 4, 3), np.uint8)
    return [(n / 10, each.repeat(16, 0).repeat(16, 1)) for n, each in enumerate(blocks)]


@contextmanager
def network_camera(*feeds):
    """Sends each feed to one connection, and sets `taken` when the next connection is made."""
    taken = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            for feed in feeds:
                with server.accept()[0] as client:
                    client.sendall(write_video(io.BytesIO(), feed, format="mpegts").getvalue())
            while True:
                try:
                    server.accept()[0].close()
                except OSError:
                    return
                taken.set()

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"tcp://127.0.0.1:{server.getsockname()[1]}", taken
        server.shutdown(socket.SHUT_RDWR)
        thread.join()


def write_backbone(folder, seed=0, hidden_size=16):
    """DINOv2's architecture, with random weights."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(seed)
    sizes = {"hidden_size": hidden_size, "num_hidden_layers": 1, "num_attention_heads": 2}
    Dinov2Model(Dinov2Config(**sizes, image_size=32, patch_size=8)).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": {"shortest_edge": 32}}))
    return str(folder)
