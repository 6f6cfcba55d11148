"""Draws templates that send a secret through a random chain of functions, resources, stacks and groups."""

import random

from tests.converge.world import attr, param, template, thing


def _item(value, *path):
    """Return an expression for a part of another expression's value."""
    return {"yaql": {"expression": "$.data" + "".join(f"[{step!r}]" for step in path), "data": value}}


def _joined(items):
    return {"list_join": ["", items]}


def _as_text(value):
    return {"str_replace": {"template": "$", "params": {"$": value}}}


FUNCTIONS = {
    "list_join": lambda x: {"list_join": ["-", ["a", x]]},
    "list_join's separator": lambda x: {"list_join": [x, ["a", "b"]]},
    "str_replace": lambda x: {"str_replace": {"template": "a$b", "params": {"$": x}}},
    "str_replace_strict": lambda x: {"str_replace_strict": {"template": "$", "params": {"$": {"k": x}}}},
    "str_replace_vstrict": lambda x: {"str_replace_vstrict": {"template": "$", "params": {"$": x}}},
    "str_split": lambda x: {"str_split": ["|", _joined([x, "|rest"]), 0]},
    "digest": lambda x: {"digest": ["sha256", x]},
    "make_url": lambda x: {"make_url": {"host": "db", "username": "app", "password": x}},
    "repeat": lambda x: _joined({"repeat": {"for_each": {"%": [x]}, "template": "<%>"}}),
    "list_concat": lambda x: _joined({"list_concat": [["a"], [x]]}),
    "list_concat_unique": lambda x: _joined({"list_concat_unique": [[x], [x]]}),
    "filter": lambda x: _joined({"filter": [["a"], ["a", x]]}),
    "contains": lambda x: _joined([x, _as_text({"contains": [x, []]})]),
    "map_merge": lambda x: _item({"map_merge": [{"a": 1}, {"k": x}]}, "k"),
    "map_replace": lambda x: _item({"map_replace": [{"k": "v"}, {"values": {"v": x}}]}, "k"),
    "yaql": lambda x: {"yaql": {"expression": "$.data.toUpper()", "data": x}},
    "if": lambda x: {"if": [True, x, "other"]},
}  # fmt: skip
"""Each takes an expression for a string, and returns an expression for a string that depends on it."""

FAILURES = {
    "a wrong type": lambda x: thing("OS::Heat::ResourceGroup", count=x, resource_def={"type": "Thing"}),
    "a wrong argument": lambda x: thing(value={"list_concat": [x]}),
    "an unknown algorithm": lambda x: thing(value={"digest": [x, "text"]}),
    "a yaql error": lambda x: thing(value={"yaql": {"expression": "int($.data.substring(1))", "data": x}}),
    "a deletion policy": lambda x: thing() | {"deletion_policy": x},
    "a clean-up policy": lambda x: thing(cleanup=x),
    "metadata that is no map": lambda x: thing() | {"metadata": _joined([x])},
    "a provider's error": lambda x: thing(fail=True, value=x),
}
"""Each takes an expression for a string, and returns a resource whose error is about that string."""


class Chain:
    """A template, its files and an expression that depends on the secret."""

    def __init__(self, generator, value, files=None, depth=0):
        self.random, self.value, self.depth = generator, value, depth
        self.resources, self.files = {}, {} if files is None else files

    @classmethod
    def draw(cls, seed, source):
        chain = cls(random.Random(seed), source)
        chain.extend(5)
        if seed % 2:
            chain.add(chain.random.choice(list(FAILURES.values()))(chain.value))
        return chain

    def extend(self, links):
        kinds = [self._function, self._function, self._resource, self._structure]
        for _ in range(links):
            self.random.choice(kinds + [self._nested_stack, self._group] * (self.depth < 2))()

    def add(self, resource):
        self.resources[name := f"r{len(self.resources)}"] = resource
        return name

    def _function(self):
        self.value = self.random.choice(list(FUNCTIONS.values()))(self.value)

    def _resource(self):
        name = self.add(thing(value=self.value) | {"metadata": {"copy": self.value}})
        self.value = self.random.choice([attr(name, "value"), _item(attr(name), "value")])

    def _structure(self):
        type = self.random.choice(["Thing", "OS::Heat::Value"])
        name = self.add(thing(type, value={"list": [{"secret": self.value, "plain": 1}]}))
        self.value = attr(name, "value", "list", 0, "secret")

    def _child_template(self, source):
        """Add a template that sends `source` through a chain of its own to its outputs."""
        child = Chain(self.random, source, self.files, self.depth + 1)
        child.extend(2)
        outputs = {"value": child.value, "OS::stack_id": child.value}
        self.files[name := f"{len(self.files)}.yaml"] = template(child.resources, outputs, ["input"])
        return name

    def _nested_stack(self):
        if self.random.random() < 0.3:
            file = self._child_template(_item({"resource_facade": "metadata"}, "k"))
            name = self.add(thing(file, input="plain") | {"metadata": {"k": self.value}})
        else:
            name = self.add(thing(self._child_template(param("input")), input=self.value))
        self.value = self.random.choice([attr(name, "value"), {"get_resource": name}])

    def _group(self):
        member = {"type": "Thing", "properties": {"value": self.value}}
        if is_stack := self.random.random() < 0.5:
            member = {"type": self._child_template(param("input")), "properties": {"input": self.value}}
        match self.random.randrange(3):
            case 0:
                name = self.add(thing("OS::Heat::ResourceGroup", count=2, resource_def=member))
                paths = [["value"], ["resource.1.value"], ["attributes", "value"]]
            case 1:
                name = self.add(thing("OS::Heat::AutoScalingGroup", min_size=1, max_size=1, resource=member))
                paths = [["outputs_list", "value"], ["resource.0.value"]]
            case _:
                shared = member["properties"]
                name = self.add(
                    thing("OS::Heat::ResourceChain", resources=[member["type"]], resource_properties=shared)
                )
                paths = [["attributes", "value"], ["resource.0.value"]]
        path = self.random.choice(paths + [["refs"]] * is_stack)
        self.value = _as_text(attr(name, *path))
