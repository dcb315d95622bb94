import io
import json

import pytest

from hactl.cli.output import Output, Styled, Tone

NASTY = "[red]x[/] \x1b[2J\x07\x9b\u202e :smile:"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def small_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setenv("LINES", "5")
    monkeypatch.delenv("NO_COLOR", raising=False)


def test_a_pipe_gets_one_plain_line_a_row():
    Output(out := io.StringIO(), out).table(("name", "why"), [(Styled("web", Tone.BAD), "a\nb " * 30), ("x", "")])
    assert out.getvalue().splitlines() == ["NAME  WHY", f"web   {'a b ' * 30}".rstrip(), "x"]


def test_a_terminal_wraps_the_last_column_and_shows_text_as_text(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    Output(out := Terminal(), out).table(("name", "why"), [("web", f"{NASTY} {'word ' * 30}")])
    text = out.getvalue()
    assert max(map(len, text.splitlines())) <= 50 and text.count("word") == 30
    assert "[red]x[/]" in text and ":smile:" in text and all(line.isprintable() for line in text.splitlines())


def test_a_terminal_gets_colour():
    Output(out := Terminal(), out).line(Styled("up", Tone.GOOD))
    assert out.getvalue() == "\x1b[32mup\x1b[0m\n"


def test_a_picture_is_cut_to_the_screen_and_the_terminal_is_given_back():
    output = Output(out := Terminal(), out)
    with pytest.raises(KeyboardInterrupt), output.screen():
        with output.frame():
            for number in range(20):
                output.line(f"line {number}")
        raise KeyboardInterrupt
    assert out.getvalue().count("\n") == 4 and "more below" in out.getvalue()
    assert out.getvalue().endswith("\x1b[?25h\x1b[?1049l")


def test_json_is_alone_and_keeps_the_text():
    output = Output(out := io.StringIO(), out, json=True)
    output.line("for people")
    output.warn("for people")
    output.document({"text": NASTY})
    assert json.loads(out.getvalue()) == {"text": NASTY} and out.getvalue().rstrip().isprintable()
