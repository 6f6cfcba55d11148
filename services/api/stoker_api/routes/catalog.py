"""The resource types and template versions that this server knows."""

from typing import Literal

from fastapi import APIRouter, Response

from stoker_api import changes
from stoker_api.context import Context
from stoker_api.deps import PROJECT, Ctx, Reader
from stoker_api.errors import NotFound, quoted
from stoker_api.replies import reply
from stoker_api.work import showing
from stoker_hot.schema import TypeSchema
from stoker_hot.validation import catalog_views

router = APIRouter(tags=["language"])


@router.get(PROJECT + "/resource_types")
async def list_resource_types(
    caller: Reader,
    context: Ctx,
    name: str = "",
    support_status: Literal["SUPPORTED", "DEPRECATED", "UNSUPPORTED", "HIDDEN", "UNKNOWN"] | None = None,
    with_description: bool = False,
) -> Response:
    """Those whose pool is on. `name` is a regular expression that matches the start of a name."""
    pools = await changes.pools_on(context)
    names = sorted(
        type_name
        for type_name, schema in context.catalog.items()
        if schema.pool in pools
        and support_status in (None, "DEPRECATED" if schema.deprecated else "SUPPORTED")
    )
    if name:
        names = await context.workers.run(caller.project, showing.matching, name, names)
    if with_description:
        described = [{"resource_type": n, "description": context.catalog[n].description} for n in names]
        return reply({"resource_types": described})
    return reply({"resource_types": names})


def _schema(context: Context, name: str) -> TypeSchema:
    if name not in context.catalog:
        raise NotFound(f"The resource type {quoted(name)} could not be found.")
    return context.catalog[name]


@router.get(PROJECT + "/resource_types/{type_name}")
async def show_resource_type(
    _: Reader, context: Ctx, type_name: str, with_description: bool = False
) -> Response:
    return reply(catalog_views.type_schema(_schema(context, type_name), with_description))


@router.get(PROJECT + "/resource_types/{type_name}/template")
async def generate_template(
    _: Reader, context: Ctx, type_name: str, template_type: Literal["cfn", "hot"] = "cfn"
) -> Response:
    return reply(catalog_views.generated_template(_schema(context, type_name), template_type))


@router.get(PROJECT + "/template_versions")
async def list_template_versions(_: Reader) -> Response:
    return reply({"template_versions": catalog_views.template_versions()})


@router.get(PROJECT + "/template_versions/{template_version}/functions")
async def list_template_functions(
    _: Reader, template_version: str, with_condition_func: bool = False
) -> Response:
    functions = catalog_views.template_functions(template_version, with_condition_func)
    if functions is None:
        raise NotFound(f"The template version {quoted(template_version)} could not be found.", "NotFound")
    return reply({"template_functions": functions})
