"""Gathers what a dry run of a request needs, and refuses a request that would be stopped midway."""

from stoker_api.services.context import ApiContext
from stoker_api.services.lookup import load_tree
from stoker_api.workers import dry_runs
from stoker_api.workers.dry_runs import Proposal
from stoker_api.workers.prepare import PreparedRevision
from stoker_converge.model.commands import CommandRequest, RestoreSnapshot
from stoker_store.api import revisions
from stoker_store.api.stacks import StackView
from stoker_store.drift.checks import EncryptedFindings


async def propose(
    context: ApiContext,
    stack: StackView,
    request: CommandRequest,
    new: PreparedRevision | None = None,
    findings: EncryptedFindings | None = None,
) -> Proposal:
    restored = [request.revision] if isinstance(request, RestoreSnapshot) and request.revision else []
    tree = await load_tree(context, stack, *restored)
    return Proposal(
        project=stack.project, stack_id=stack.id, request=request, new=new, tree=tree, findings=findings
    )


async def needs_dry_run(context: ApiContext, stack: StackView, new: PreparedRevision | None) -> bool:
    """Return whether the tree or the revision has a policy for which a request can be refused."""
    async with context.db.connection() as connection:
        return bool(new and new.revision.needs_dry_run) or await revisions.needs_dry_run(
            connection, stack.root_id
        )


async def require_allowed(
    context: ApiContext,
    stack: StackView,
    request: CommandRequest,
    new: PreparedRevision | None = None,
    findings: EncryptedFindings | None = None,
) -> None:
    """Refuse a request that protection, an impossible move or its clean-up policies would stop.

    The planner makes the same checks before each action, but by then other resources may have changed.
    """
    if await needs_dry_run(context, stack, new):
        proposal = await propose(context, stack, request, new, findings)
        await context.workers.run(stack.project, dry_runs.require_allowed, proposal)
