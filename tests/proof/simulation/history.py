"""The requests that were accepted for one tree, and what their templates have ever asked for."""

from tests.proof.simulation.tree_model import GROUP_KINDS, walk


class RequestHistory:
    """Answers the checks' questions about past requests. A node is known by its name in every template."""

    def __init__(self):
        self.requests = {}
        """The accepted requests, by the number of their command."""
        self.stack_ids = {}
        """The stack that each request was sent to, by the same number."""
        self.trees = []
        self._versions = {}
        """Every definition that each name has had."""
        self._containers = {}
        self._dependencies = {}

    def add(self, number, request, stack_id):
        self.requests[number], self.stack_ids[number] = request, stack_id
        if request.has_template:
            self.trees.append(request.tree)
        for node in walk(request.tree):
            self._versions.setdefault(node.name, []).append(node)
            self._dependencies.setdefault(node.name, set()).update(node.dependencies)
            for inner in walk([node]):
                self._containers.setdefault(inner.name, set()).add(node.name)

    def kind_of(self, event):
        """Return the kind of the request that an event belongs to, or None if it belongs to none."""
        return self.requests[event.operation].kind if event.operation else None

    def ever(self, names, matches):
        """Return whether any template has defined one of the names as a node that matches."""
        return any(matches(node) for name in names for node in self._versions.get(name, ()))

    def always(self, name, matches):
        """Return whether every template that has the name defines it as a node that matches."""
        return all(map(matches, self._versions[name]))

    def name_and_containers(self, name):
        return self._containers[name]

    def transitive_dependencies(self, names):
        seen, to_visit = set(), [dependency for name in names for dependency in self._dependencies[name]]
        while to_visit:
            if (name := to_visit.pop()) not in seen:
                seen.add(name)
                to_visit += self._dependencies[name]
        return seen

    def affecting(self, name):
        """Return the name, its containers, all that those depend on, and the nodes inside those."""
        own = self.name_and_containers(name)
        dependencies = self.transitive_dependencies(own)
        return own | {inner for inner, containers in self._containers.items() if containers & dependencies}

    def may_be_deleted_first(self, name):
        return self.ever(self.name_and_containers(name), lambda node: node.cleanup == "delete_first")

    def may_be_deleted_early(self, name):
        """Return whether a policy lets an update delete the node's object before the update has succeeded.

        The default policy is `eager` for the members and the dependents of a group with rolling updates.
        """
        return self.ever(
            self.name_and_containers(name), lambda node: node.cleanup in ("eager", "delete_first")
        ) or self.ever(
            self.affecting(name),
            lambda node: node.kind == "scaling" or (node.kind in GROUP_KINDS and node.batch),
        )
