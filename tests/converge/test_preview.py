import random

import pytest

from stoker_converge.model.commands import SuspendStack
from tests.converge.world import World, attr, param, ref, template, thing


def test_a_preview_names_the_cause_the_values_and_what_goes_early(world):
    world.apply(
        {"a": thing(image=1, cleanup="eager"), "b": thing(image=ref("a")), "c": thing(), "d": thing()}
    )
    wanted = {"a": thing(image=2, cleanup="eager"), "b": thing(image=ref("a")), "c": thing(), "e": thing()}
    changes = {change.path: change for change in world.preview(wanted).changes}
    verdicts = {path: change.verdict for path, change in changes.items()}
    assert verdicts == {"a": "replaced", "b": "may_replace", "c": "unchanged", "d": "deleted", "e": "added"}
    (cause,) = changes["a"].differences
    assert (cause.property, cause.old, cause.new, cause.replaces) == ("image", 1, 2, True)
    assert changes["b"].differences[0].unknown
    assert [path for path, change in changes.items() if change.deleted_early] == ["a"]


def test_a_preview_masks_a_hidden_value_wherever_it_lands(world):
    def secret(word):
        child = template({"a": thing(value={"list_join": ["=", ["password", param("word")]]})})
        child["parameters"] = {"word": {"type": "string", "hidden": True}}
        return {"db": thing("db.yaml", word=word)}, None, {"db.yaml": child}

    world.apply(*secret("first-secret"))
    text = repr(world.preview(*secret("second-secret")))
    assert "******" in text and "-secret" not in text


def draw(seed, other, files, depth=0):
    """Return random resources and outputs. The generator `other` changes a few of the seed's choices."""
    base = random.Random(seed)

    def pick(options):
        chosen = options[int(base.random() * len(options))]
        return other.choice(options) if other and other.random() < 0.15 else chosen

    resources, values = {}, ["x", "y", *([param("in")] if depth else [])]
    for name in "abcd":
        kind = pick(["leaf"] * 4 + ["absent"] + (["nested", "group"] if depth < 2 else []))
        value, image, count = pick(values), pick(values), pick([0, 1, 2, 3])
        cleanup = pick([None, None, None, "eager", "background", "delete_first"])
        file, rolling = f"{seed}{name}.yaml", pick([{}, {"rolling_update": {}}])
        if kind == "leaf":
            resources[name] = thing(cleanup=cleanup, value=value, image=image)
            values += [ref(name), {"list_join": ["", ["v", attr(name, "value")]]}]
        elif kind == "nested":
            inside, outputs = draw(f"{seed}{name}", other, files, depth + 1)
            files[file] = template(inside, outputs, ["in"])
            resources[name] = thing(file, cleanup, **{"in": value})
            values.append(attr(name, "out"))
        elif kind == "group":
            member = {"type": "Thing", "properties": {"value": value, "image": image}}
            group = thing("OS::Heat::ResourceGroup", count=count, resource_def=member)
            resources[name] = group | {"update_policy": rolling}
            values.append({"list_join": [",", attr(name, "refs")]})
    return resources, {"out": pick(values)}


@pytest.mark.parametrize("seed", range(200))
def test_an_update_does_what_its_preview_said(seed):
    world, files, later = World(), {}, {}
    assert world.apply(*draw(seed, None, files), files) == "CREATE_COMPLETE"
    wanted = (*draw(seed, random.Random(-seed), later), later)
    preview = world.preview(*wanted)
    assert preview.error is None
    before = {row.path: row.physical_id for row in world.rows.values()}
    world.take_log()
    if preview.cycle:
        assert preview.cycle[0] == preview.cycle[-1]
        return
    assert world.apply(*wanted) == "UPDATE_COMPLETE"
    after, steps = {row.path: row.physical_id for row in world.rows.values()}, world.take_log()

    assert {change.path for change in preview.changes} == before.keys() | after.keys()
    for change in preview.changes:
        path = change.path
        if path not in before or path not in after:
            allowed = {"added" if path in after else "deleted"}
        elif before[path] != after[path]:
            allowed = {"replaced", "may_replace"}
        elif change.container and not any(f" {path}." in step for step in steps):
            allowed = {"unchanged", "updated"}  # Its own parameters may have changed.
        elif f"update {path}" in steps or change.container or any(one.unknown for one in change.differences):
            allowed = {"updated", "may_replace"}
        else:
            allowed = {"unchanged"}
        assert change.verdict in allowed, (path, steps)
    early = {change.path for change in preview.changes if change.deleted_early}
    last_forward = max((i for i, step in enumerate(steps) if not step.startswith("delete")), default=0)
    assert {step.split()[1] for step in steps[:last_forward] if step.startswith("delete")} <= early


def test_a_nested_stack_is_updated_only_if_something_inside_it_changes(world):
    def files(value):
        return {
            "outer.yaml": template({"inner": thing("inner.yaml")}),
            "inner.yaml": template({"a": thing(value=value)}),
        }

    world.apply({"outer": thing("outer.yaml")}, files=files(1))
    for value, verdict in ((1, "unchanged"), (2, "updated")):
        changes = world.preview({"outer": thing("outer.yaml")}, files=files(value)).changes
        assert [change.verdict for change in changes] == [verdict] * 3


def test_a_preview_says_that_an_update_resumes_suspended_resources(world):
    def definition(value):
        resources = {"same": thing(), "changed": thing(value=value), "child": thing("child.yaml")}
        return resources, None, {"child.yaml": template({"a": thing()})}

    world.apply(*definition(1))
    world.do(SuspendStack())

    changes = world.preview(*definition(2)).changes

    assert {change.path: (change.verdict, change.reason) for change in changes} == {
        "same": ("updated", "it is suspended, and is resumed"),
        "changed": ("updated", "value changed; it is suspended, and is resumed"),
        "child": ("updated", "something inside it changes"),
        "child.a": ("updated", "it is suspended, and is resumed"),
    }
    world.apply(*definition(2))
    assert {change.verdict for change in world.preview(*definition(2)).changes} == {"unchanged"}
