"""How fast `foreact extract` is on 720p video at default settings, start-up included.

python benchmarks/extraction.py [--seconds 60] [--foreact COMMAND]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np

WIDTH, HEIGHT, RATE, LOOP_SECONDS = 1280, 720, 30, 5


def film(path: Path, seconds: int) -> None:
    """H.264 at 5 Mbit/s, like a camera's: a grainy pan, encoded once and repeated."""
    random, loop = np.random.default_rng(0), path.with_name("loop.mp4")
    scene = (
        random.integers(0, 200, (HEIGHT // 8, WIDTH // 4, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    )
    with av.open(loop, "w") as video:
        stream = video.add_stream("libx264", rate=RATE, options={"preset": "veryfast"})
        stream.width, stream.height, stream.bit_rate = WIDTH, HEIGHT, 5_000_000
        for left in range(0, 3 * RATE * LOOP_SECONDS, 3):
            grain = random.integers(0, 12, (HEIGHT, WIDTH, 1), np.uint8)
            frame = av.VideoFrame.from_ndarray(scene[:, left : left + WIDTH] + grain)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    with av.open(loop) as source, av.open(path, "w") as video:
        stream = video.add_stream_from_template(source.streams.video[0])
        for start in range(0, seconds, LOOP_SECONDS):
            source.seek(0)
            for packet in source.demux():
                if packet.size:
                    shift = round(start / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    video.mux(packet)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="the video's length")
    own = Path(sys.executable).with_name("foreact")
    parser.add_argument("--foreact", default=own, help="another installation's, to compare")
    options = parser.parse_args()
    seconds = options.seconds
    with tempfile.TemporaryDirectory() as folder:
        film(video := Path(folder, "720p.mp4"), seconds)
        began = time.perf_counter()
        command = ["extract", video, "--out", Path(folder, "features")]
        subprocess.run([options.foreact, *command], check=True)
        wall = time.perf_counter() - began
        frames = len(np.load(Path(folder, "features", "720p.npy")))
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{seconds} s of video ({frames} feature frames) in {wall:.1f} s: "
        f"{seconds / wall:.1f} times real time, {used.ru_utime + used.ru_stime:.1f} s of CPU"
    )


if __name__ == "__main__":
    main()
