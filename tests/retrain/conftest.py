from tests.evaluation.conftest import foreact

__all__ = ["foreact"]
