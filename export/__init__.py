"""From a run to a bundle: ONNX and TorchScript graphs, checked against torch."""

from foreact.export.bundle import export

__all__ = ["export"]
