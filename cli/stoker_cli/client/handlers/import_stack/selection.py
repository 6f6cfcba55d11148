"""Finds the stacks that a step acts on, and the project that each has in the other engine."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

import msgspec

from stoker_cli.client.api import ApiClient
from stoker_cli.client.errors import ClientError
from stoker_cli.client.handlers.import_stack.model import ImportRecord, Job
from stoker_cli.client.handlers.import_stack.move import find_record
from stoker_cli.client.heat_export import stacks

_PAGE_SIZE: Final = 200


@dataclass(frozen=True)
class Engines:
    """Both engines. The projects of their endpoints correspond, and any other project has one id in both."""

    heat: ApiClient
    stoker: ApiClient

    def of_heat_project(self, project: str) -> "Engines":
        if project == self.heat.project:
            return self
        return Engines(self.heat.in_project(project), self.stoker.in_project(project))

    def of_stoker_project(self, project: str) -> "Engines":
        return self if project == self.stoker.project else self.of_heat_project(project)

    def one_in_heat(self, name_or_id: str) -> Job:
        stack = self.heat.find_stack(name_or_id)
        own = self.of_heat_project(stacks.project_of(stacks.show(self.heat, stack)))
        return Job(stack=stack, heat=own.heat, stoker=own.stoker, record=find_record(own.stoker, stack.id))

    def one_in_stoker(self, name_or_id: str) -> Job:
        stack = self.stoker.find_stack(name_or_id)
        fields = stacks.show(self.stoker, stack)
        own = self.of_stoker_project(stacks.project_of(fields))
        record = find_record(own.stoker, fields["origin"]) if "origin" in fields else None
        if fields["parent"] or fields["deletion_time"]:
            raise ClientError(f'"{stack.name}" is {"a nested stack" if fields["parent"] else "deleted"}')
        return Job(stack=stack, heat=own.heat, stoker=own.stoker, record=record)

    def all_in_heat(self, *, all_projects: bool) -> Iterator[Job]:
        """Yield the roots that Heat holds, each with its import if it has one."""
        records = {(each.project, each.origin): each for each in self._records(all_projects)}
        for fields in stacks.list_stacks(self.heat, all_projects=all_projects):
            own = self.of_heat_project(stacks.project_of(fields))
            if all_projects or own is self:
                record = records.get((own.stoker.project, fields["id"]))
                yield Job(stack=stacks.ref_of(fields), heat=own.heat, stoker=own.stoker, record=record)

    def all_imported(self, *, all_projects: bool) -> Iterator[Job]:
        for record in self._records(all_projects):
            own = self.of_stoker_project(record.project)
            yield Job(stack=record.stack, heat=own.heat, stoker=own.stoker, record=record)

    def _records(self, all_projects: bool) -> Iterator[ImportRecord]:
        marker = ""
        while True:
            listed = self.stoker.get("/imports", global_tenant=all_projects, marker=marker, limit=_PAGE_SIZE)
            yield from (page := msgspec.convert(listed["imports"], list[ImportRecord]))
            if len(page) < _PAGE_SIZE:
                return
            marker = page[-1].origin
