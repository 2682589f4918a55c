"""The OpenAPI entry of `POST /anticipate`, which bypasses FastAPI."""

from collections.abc import Callable
from typing import Any

from pydantic import TypeAdapter

from foreact.core.prediction import Prediction
from foreact.core.protocol import NPY, Window

_REFERENCE = "#/components/schemas/{model}"
_FRAMES = ("features", "labels", "segments")


def with_anticipate(generate: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    schema = generate()
    components = schema["components"]["schemas"]
    for kind in (Window, Prediction):
        components[kind.__name__] = TypeAdapter(kind).json_schema(ref_template=_REFERENCE)
        components.update(components[kind.__name__].pop("$defs"))
    components["Window"]["examples"] = [
        {"labels": ["SIL", "take_bowl", "take_bowl"], "fps": 1, "horizon": 30}
    ]
    names = ", ".join(f"`{name}`" for name in Window.model_fields if name not in _FRAMES)
    npy = {"schema": {"type": "string", "contentMediaType": NPY}}
    schema["paths"]["/anticipate"] = {
        "post": {
            "operationId": "anticipate",
            "summary": "Answer one question about one window of frames",
            "description": f"With a `{NPY}` body, these are query parameters: {names}.",
            "requestBody": {"required": True, "content": _json("Window") | {NPY: npy}},
            "responses": {
                "200": {"description": "The prediction.", "content": _json("Prediction")},
                "default": {"description": "An error.", "content": _json("Failure")},
            },
        }
    }
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{}, {"key": []}]
    return schema


def _json(model: str) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": _REFERENCE.format(model=model)}}}
