"""Where a model computes."""

from typing import Literal

Device = Literal["auto", "cpu", "cuda"]


def torch_device(device: str, *, has_gpu: bool) -> Literal["cpu", "cuda"]:
    """Only "auto" falls back to the CPU."""
    if device == "cuda" and not has_gpu:
        from foreact.core.errors import SetupError  # Slow to import, and `--help` needs `Device`.

        raise SetupError(
            "CUDA was asked for, but torch finds no GPU. Check the driver with `nvidia-smi` and "
            "install a CUDA build of torch, or use --device cpu"
        )
    return "cuda" if has_gpu and device != "cpu" else "cpu"
