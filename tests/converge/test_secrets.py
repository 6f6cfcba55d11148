"""Tests that nothing which a reader or Kafka sees depends on a secret.

Each chain runs twice, with two secrets that share no character. Any leak, even of a digest or a short piece,
makes the two runs look different.
"""

import dataclasses

import pytest
from msgspec.structs import replace

from stoker_api.masking import masked_fields, masked_value
from stoker_hot.masking import Masker
from stoker_hot.schema import Attribute, TypeSchema
from stoker_hot.values import MASK
from tests.converge.secret_chains import Chain
from tests.converge.world import PROPERTIES, ROOT, World, attr, param, ref, template, thing

SECRETS = ("Zq7@Xk2Vw9:Jm4\nQz", "Hy5@Pf8Gb3:Wn6\nKj")
NO_SEARCH = Masker(())
"""Marks alone must be enough."""


def with_hidden_parameter(chain, secret):
    """Return the arguments of `World.apply` that give the secret, as a literal, to the chain's stack."""
    inner = template(chain.resources, {"value": chain.value})
    inner["parameters"] = {"secret": {"type": "string", "hidden": True}}
    outputs = {"value": attr("app", "value")}
    return {"app": thing("app.yaml", secret=secret)}, outputs, chain.files | {"app.yaml": inner}


def reader_view(world):
    """Return all that a reader is shown of the rows."""
    view = []
    for row in world.rows.values():
        if row.started:
            view.append(masked_fields(row.properties, row.marks.properties, NO_SEARCH))
            view.append(masked_fields(row.attributes, row.marks.attributes, NO_SEARCH))
            view.append(masked_value(row.metadata, row.marks.metadata, NO_SEARCH))
        view.append((row.path, row.reason, row.public_physical_id))
    for stack in world.stacks.values():
        view.append((stack.reason, stack.parameters))
        for output in stack.outputs.values():
            view.append((masked_value(output["value"], output.get("marks"), NO_SEARCH), output.get("error")))
    return view


def forget_marks(world):
    """Make the tree look as if it were read from storage format 1."""
    world.rows = {id: replace(row, marks=None) for id, row in world.rows.items()}
    for stack in world.stacks.values():
        for record in (*stack.outputs.values(), *(binding.scope for binding in stack.bindings.values())):
            record.pop("marks", None)
    world.engine = None


@pytest.mark.parametrize("seed", range(60))
def test_a_reader_and_the_events_show_nothing_of_a_hidden_parameter(seed):
    chain, views, values = Chain.draw(seed, param("secret")), [], []
    for secret in SECRETS:
        world = World(reload_every_step=seed % 3 == 0, salt="0123456789ab")
        arguments = with_hidden_parameter(chain, secret)
        preview = world.preview(*arguments)
        assert world.apply(*arguments) == ("CREATE_FAILED" if seed % 2 else "CREATE_COMPLETE"), world.reason
        views.append([*reader_view(world), *world.events, preview, world.preview(*arguments)])
        values.append(world.outputs)

    assert views[0] == views[1]
    assert seed % 2 or values[0] != values[1], "the secret did not reach the output"


@pytest.mark.parametrize("seed", range(0, 40, 2))
def test_the_marks_of_a_tree_from_format_1_are_derived(seed):
    chain, views = Chain.draw(seed, param("secret")), []
    for secret in SECRETS:
        world = World(salt="0123456789ab")
        world.apply(*with_hidden_parameter(chain, secret))
        marks = {id: row.marks for id, row in world.rows.items()}
        forget_marks(world)

        world.step()

        assert {id: row.marks for id, row in world.rows.items()} == marks
        assert not world.root_state.marks_pending
        views.append(reader_view(world))
    assert views[0] == views[1]


@pytest.mark.parametrize("seed", range(20))
def test_a_sensitive_attribute_is_followed_like_a_hidden_parameter(seed):
    chain, views = Chain.draw(seed, attr("generator", "generated")), []
    for secret in SECRETS:
        world = World(salt="0123456789ab")
        world.install(TypeSchema("Generator", attributes={"generated": Attribute(sensitive=True)}))
        world.generated = {"generated": secret}
        world.apply({"generator": thing("Generator"), **chain.resources}, {"value": chain.value}, chain.files)
        views.append([*reader_view(world), *world.events])

    assert views[0] == views[1]


def apply_with_secret(world, secret, **resources):
    chain = Chain(None, "plain")
    chain.resources = resources
    world.apply(*with_hidden_parameter(chain, secret))


def shown_properties(world, path):
    row = world.row(path)
    return masked_fields(row.properties, row.marks.properties, NO_SEARCH)


def test_only_the_sensitive_parts_of_a_value_are_masked(world):
    users = [{"name": "app", "password": param("secret")}]
    apply_with_secret(
        world, "hunter2", db=thing(image="debian", value={"users": users}), web=thing(uses=ref("db"))
    )

    assert shown_properties(world, "app.db") == {
        "image": "debian",
        "value": {"users": [{"name": "app", "password": MASK}]},
    }
    assert shown_properties(world, "app.web") == {"uses": world.id("app.db")}


def test_a_value_resource_keeps_the_marks_of_its_input(world):
    login = thing("OS::Heat::Value", value={"user": "app", "password": param("secret")})
    copies = {key: attr("login", "value", key) for key in ("user", "password")}
    apply_with_secret(world, "hunter2", login=login, db=thing(value=copies, uses=attr("login", "value")))

    shown = {"user": "app", "password": MASK}
    assert shown_properties(world, "app.db") == {"value": shown, "uses": shown}


def test_a_write_only_property_leaves_the_attributes_visible(world):
    properties = PROPERTIES | {"image": dataclasses.replace(PROPERTIES["image"], write_only=True)}
    world.install(TypeSchema("Server", "", properties, {"value": Attribute()}))

    apply_with_secret(world, "hunter2", server=thing("Server", image=param("secret")))

    assert not world.row("app.server").marks.attributes


def test_a_property_is_shown_again_once_it_no_longer_holds_the_secret(world):
    apply_with_secret(world, "hunter2", db=thing("Disk", value=param("secret")))
    apply_with_secret(world, "hunter2", db=thing("Disk", value="plain", fail=True))
    assert shown_properties(world, "app.db")["value"] == MASK

    apply_with_secret(world, "hunter2", db=thing("Disk", value="plain"))

    assert shown_properties(world, "app.db") == {"value": "plain"}


def test_a_rotated_password_is_not_kept(world):
    for secret in ("first-password", "second-password"):
        apply_with_secret(world, secret, db=thing(value=param("secret")))

    assert "first-password" not in repr([stack for id, stack in world.stacks.items() if id != ROOT])


def test_an_id_that_is_made_from_a_secret_is_masked_in_events(world):
    apply_with_secret(world, "app.database", database=thing(value=param("secret")))

    assert "app.database" in world.id("app.database")
    assert {event.physical_id for event in world.events if event.name == "database"} == {None, MASK}


def test_a_providers_message_keeps_the_words_that_the_template_shows(world):
    script = {"str_replace": {"template": " mysqladmin -p$", "params": {"$": param("secret")}}}

    apply_with_secret(world, "Zq7Xk2Vw9", db=thing(value=script, fail=True))

    assert world.row("app.db").reason == "it broke at 'mysqladm'"
