"""Videos whose every picture says when it was taken, and a backbone small enough for tests."""

import io
import json
import socket
import threading
from contextlib import contextmanager, suppress
from fractions import Fraction

import av
import numpy as np

from foreact.video import open_video


def grey(level):
    return np.full((48, 64, 3), level, np.uint8)


LOSSLESS = {"qp": "0", "tune": "zerolatency", "preset": "ultrafast", "g": "10"}


def write_video(
    target, pictures, *, turn=None, format=None, rate=10, options=LOSSLESS, sound=0, muxing=None
):
    """`pictures` are (seconds, pixels). `sound` is seconds of silence, which begins at 0."""
    with av.open(target if format else str(target), "w", format, muxing) as container:
        stream = container.add_stream("libx264", rate=rate, options=options)
        stream.width, stream.height = 64, 48
        tick = Fraction(1, 1000 if options is LOSSLESS else rate)
        stream.codec_context.time_base = tick
        if turn:
            stream.set_display_rotation(*turn)
        if sound:
            audio = container.add_stream("aac", rate=8000, layout="mono")
            samples = np.zeros((1, 8000 * sound), np.float32)
            silence = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            silence.pts, silence.sample_rate = 0, 8000
            container.mux(audio.encode(silence) + audio.encode())
        for seconds, pixels in pictures:
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = round(seconds / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return target


def packets(codec, pictures):
    """The bytes of each picture, with no container around them, as a simple camera sends them."""
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.time_base = 64, 48, Fraction(1, 25)
    encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    encoder.options = {} if codec == "mjpeg" else LOSSLESS
    frames = [av.VideoFrame.from_ndarray(pixels, format="rgb24") for _, pixels in pictures]
    return [bytes(packet) for frame in [*frames, None] for packet in encoder.encode(frame)]


def transport_stream(pictures):
    return write_video(io.BytesIO(), pictures, format="mpegts").getvalue()


def noise(seconds, seed=0):
    """Ten pictures a second, no two alike."""
    random = np.random.default_rng(seed)
    blocks = random.integers(0, 256, (round(seconds * 10), 3, 4, 3), np.uint8)
    return [(n / 10, each.repeat(16, 0).repeat(16, 1)) for n, each in enumerate(blocks)]


@contextmanager
def network_camera(*feeds, http=None):
    """Sends each feed's pieces to one connection, and sets `taken` at the next connection.

    With the headers in `http`, it speaks HTTP.
    """
    taken, scheme = threading.Event(), "tcp" if http is None else "http"
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with suppress(OSError):
                for feed in feeds:
                    with server.accept()[0] as client:
                        if http is not None:
                            client.recv(4096)
                            client.sendall(f"HTTP/1.0 200 OK\r\n{http}\r\n\r\n".encode())
                        for piece in feed:
                            client.sendall(piece)
                while True:
                    server.accept()[0].close()
                    taken.set()

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield f"{scheme}://127.0.0.1:{server.getsockname()[1]}", taken
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()


SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
SQUARE = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


def write_backbone(folder, seed=0, hidden_size=16):
    """DINOv2's architecture and processor, with random weights."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(seed)
    config = Dinov2Config(**SIZES | {"hidden_size": hidden_size}, patch_size=8)
    Dinov2Model(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(SQUARE | IMAGENET))
    return str(folder)


def features_of(source, backbone):
    """All the frames of a file, and their times."""
    with open_video(str(source), backbone) as opened:
        return tuple(map(np.concatenate, zip(*opened.batches, strict=True)))
