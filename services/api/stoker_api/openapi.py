"""The OpenAPI document, with what FastAPI cannot see: the token, the error body, shared path parameters."""

import re
from functools import cache

from fastapi import FastAPI, Response
from fastapi.openapi.utils import get_openapi

from stoker_api.encoding import encode
from stoker_api.http.responses import JSON, json_response
from stoker_api.services.discovery import release
from stoker_hot.values import JsonMap

_TEXT = {"type": "string"}
_ERROR = {
    "type": "object",
    "required": ["code", "title", "explanation", "error"],
    "properties": {
        "code": {"type": "integer"},
        "title": _TEXT,
        "explanation": _TEXT,
        "error": {
            "type": "object",
            "required": ["type", "message"],
            "properties": {"type": _TEXT, "message": _TEXT, "diagnostics": {"type": "array"}},
        },
    },
}


def serve(app: FastAPI) -> None:
    made = cache(lambda: encode(document(app)))

    @app.get("/openapi.json", include_in_schema=False)
    async def show_document() -> Response:
        return json_response(made())


def document(app: FastAPI) -> JsonMap:
    made = get_openapi(title="Stoker", version=release(), routes=app.routes)
    for path, operations in made["paths"].items():
        for operation in operations.values():
            _complete(path, operation)
    components = made.setdefault("components", {})
    schemas = components.get("schemas", {})
    components["schemas"] = {name: item for name, item in schemas.items() if "ValidationError" not in name}
    components["schemas"]["Error"] = _ERROR
    components["securitySchemes"] = {"token": {"type": "apiKey", "in": "header", "name": "X-Auth-Token"}}
    return made


def _complete(path: str, operation: JsonMap) -> None:
    operation.setdefault("security", [{"token": []}])
    parameters = operation.setdefault("parameters", [])
    declared = {item["name"] for item in parameters if item["in"] == "path"}
    for name in re.findall(r"{(\w+)}", path):
        if name not in declared:
            schema = _TEXT | {"format": "uuid"} if name == "stack_id" else _TEXT
            parameters.append({"name": name, "in": "path", "required": True, "schema": schema})
    operation["responses"].pop("422", None)
    error = {"schema": {"$ref": "#/components/schemas/Error"}}
    operation["responses"]["default"] = {"description": "A refusal", "content": {JSON: error}}
