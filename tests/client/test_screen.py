"""Tests the client's output: escaping of control characters, tables and previews."""

import io
import re
from dataclasses import asdict

import pytest

from stoker_cli.client.handlers.preview import diff_lines
from stoker_cli.client.screen import Screen, escape_controls
from stoker_cli.client.sections import print_section
from stoker_converge.plan.fields import compare_fields
from stoker_hot.masking import Masker

HOSTILE = "\x1b[2J\x1b]0;title\x07\x9b31m\r\nforged\x00\u202e\ud800 [bold red]x[/] [/nothing] :smile:"


class FakeTerminal(io.TextIOWrapper):
    def isatty(self):
        return True


def printed(stream_class, print_to, encoding="utf-8"):
    """Return what `print_to(screen)` writes to a stream of this class."""
    stream = stream_class(io.BytesIO(), encoding=encoding)
    print_to(Screen(stream))
    stream.flush()
    return stream.buffer.getvalue().decode(encoding)


@pytest.fixture(autouse=True)
def colour_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)


@pytest.mark.parametrize("stream_class", [io.TextIOWrapper, FakeTerminal])
@pytest.mark.parametrize(
    "print_to",
    [
        lambda screen: screen.line((HOSTILE, "red")),
        lambda screen: screen.table([], [[(HOSTILE, "red"), "b"]]),
    ],
)
def test_escapes_and_markup_are_printed_as_plain_text(stream_class, print_to):
    text = printed(stream_class, print_to)

    plain = re.sub("\x1b\\[(31|0)m", "", text)
    assert (plain != text) == (stream_class is FakeTerminal)
    assert plain.removesuffix("\n").isprintable()
    assert r"\x1b[2J\x1b]0;title\x07\x9b31m\r\nforged\x00\u202e\ud800" in plain
    assert "[bold red]x[/] [/nothing] :smile:" in plain


def test_ordinary_text_in_any_script_is_left_alone():
    assert escape_controls("größe 数据 שלום 👩‍🚀 C:\\dir") == "größe 数据 שלום 👩‍🚀 C:\\dir"


def test_a_stream_that_cannot_hold_a_character_gets_its_escape():
    assert printed(io.TextIOWrapper, lambda screen: screen.line("数"), "ascii") == "\\u6570\n"


def test_columns_line_up_around_wide_characters():
    text = printed(io.TextIOWrapper, lambda screen: screen.table(["a", "b"], [["数据", "1"], ["x", "2"]]))

    assert text == "A     B\n数据  1\nx     2\n"


def test_later_lines_of_a_value_are_indented_and_cannot_look_like_a_key():
    text = printed(
        io.TextIOWrapper, lambda screen: print_section(screen, "Outputs", [("key", "one\nurl  evil")])
    )

    assert text == "\nOutputs\n  key  one\n       url  evil\n"


def test_a_preview_shows_scripts_by_line_and_warns_of_early_deletes():
    def difference(name, old, new, **flags):
        return {"property": name, "old": old, "new": new, "unknown": False, "replaces": False, **flags}

    old, new = "a\nb\n", "a\nc\n"
    fields = compare_fields("script", stored=old, real=old, template=new, marks=False, masker=Masker([]))
    changes = [
        {"path": "db", "type": "T", "verdict": "replaced", "deleted_early": True, "reason": "",
         "differences": [difference("script", old, new, replaces=True, fields=list(map(asdict, fields)))]},
        {"path": "web", "type": "T", "verdict": "may_replace", "deleted_early": False, "reason": "",
         "differences": [difference("db", "1", None, unknown=True, replaces=True)]},
        {"path": "net", "verdict": "unchanged"},
    ]  # fmt: skip

    assert printed(io.TextIOWrapper, lambda screen: screen.lines(diff_lines(changes))).splitlines() == [
        "! db (T)  to replace",
        "    deleted before the update is safe: a rollback would have to create it again",
        "    script:  (forces a replacement)",
        "      @@ -1,3 +1,3 @@",
        "       a",
        "      -b",
        "      +c",
        "",
        "? web (T)  may be replaced",
        '    db: "1" -> (known later)  (may force a replacement)',
        "",
        "1 to replace, 1 may be replaced; 1 unchanged.",
    ]
