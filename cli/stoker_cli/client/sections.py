"""Prints the labelled fields and titled sections that several commands share."""

from collections.abc import Iterable

from stoker_cli.client.screen import Screen, Span, as_text
from stoker_hot.values import Json, JsonMap


def print_fields(screen: Screen, fields: dict[str, Span | None]) -> None:
    """Print a label and a value on each line, leaving out empty values."""
    screen.table([], ([(label, "dim"), value] for label, value in fields.items() if value))


def print_section(screen: Screen, title: str, items: Iterable[tuple[str, Json]]) -> None:
    """Print named values under a title, or nothing if there are none.

    The further lines of a multi-line value are indented, so that they cannot be mistaken for another name.
    """
    rows: list[list[Span]] = []
    for name, value in items:
        first, *rest = as_text(value).removesuffix("\n").split("\n")
        rows.append([(name, "cyan"), first])
        rows.extend(["", line] for line in rest)
    if rows:
        screen.lines([[], [(title, "bold")]])
        screen.table([], rows, indent="  ")


def print_outputs(screen: Screen, outputs: list[JsonMap]) -> None:
    """Print a stack's outputs as a section."""

    def value_or_error(output: JsonMap) -> Json:
        return f"(error: {output['output_error']})" if output.get("output_error") else output["output_value"]

    print_section(screen, "Outputs", ((output["output_key"], value_or_error(output)) for output in outputs))
