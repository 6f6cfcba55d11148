"""The routes that describe the resource types and the template versions."""

from typing import Literal

from fastapi import APIRouter, Response

from stoker_api.errors import NotFound, quoted
from stoker_api.http.dependencies import (
    Context,
    Reader,
)
from stoker_api.http.paths import PROJECT
from stoker_api.http.responses import json_response
from stoker_api.services import (
    catalog,
)
from stoker_hot.validation import catalog_views

router = APIRouter(tags=["language"])


@router.get(PROJECT + "/resource_types")
async def list_resource_types(
    context: Context,
    caller: Reader,
    name: str = "",
    support_status: Literal["SUPPORTED", "DEPRECATED", "UNSUPPORTED", "HIDDEN", "UNKNOWN"] | None = None,
    with_description: bool = False,
) -> Response:
    """List the types whose pool has an executor. `name` is a regular expression for the start of a name."""
    names = await catalog.list_type_names(context, caller, pattern=name, support_status=support_status)
    if with_description:
        described = [
            {"resource_type": each, "description": context.catalog[each].description} for each in names
        ]
        return json_response({"resource_types": described})
    return json_response({"resource_types": names})


@router.get(PROJECT + "/resource_types/{type_name}")
async def show_resource_type(
    context: Context, _: Reader, type_name: str, with_description: bool = False
) -> Response:
    """Show a type's properties and attributes."""
    return json_response(catalog_views.type_schema(catalog.find_type(context, type_name), with_description))


@router.get(PROJECT + "/resource_types/{type_name}/template")
async def generate_template(
    context: Context, _: Reader, type_name: str, template_type: Literal["cfn", "hot"] = "cfn"
) -> Response:
    """Generate a template with one resource of the type, and a parameter for each property."""
    return json_response(
        catalog_views.generated_template(catalog.find_type(context, type_name), template_type)
    )


@router.get(PROJECT + "/template_versions")
async def list_template_versions(_: Reader) -> Response:
    """List the template versions that this server accepts."""
    return json_response({"template_versions": catalog_views.template_versions()})


@router.get(PROJECT + "/template_versions/{template_version}/functions")
async def list_template_functions(
    _: Reader, template_version: str, with_condition_func: bool = False
) -> Response:
    """List the functions of a template version."""
    functions = catalog_views.template_functions(template_version, with_condition_func)
    if functions is None:
        raise NotFound(f"The template version {quoted(template_version)} could not be found.", "NotFound")
    return json_response({"template_functions": functions})
