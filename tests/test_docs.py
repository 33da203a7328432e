import re
import shlex
import subprocess
import tomllib
import typing

import click
import msgspec
import pytest

from tests.cli import command_reference
from tests.server import method_reference
from tests.support.manual import CHECKOUT, PAGES, SHELLS, blocks, install_zsh, paste, text_of
from turnback.cli.app import root
from turnbackd.checks.manifest import checks_in
from turnbackd.settings.document import values_in
from turnbackd.settings.model import Settings, Table
from turnbackd.settings.warnings import warnings_about

each_page = pytest.mark.parametrize("page", PAGES)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", text_of(page)):
        target = (CHECKOUT / page).parent / file if file else CHECKOUT / page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("reference", [method_reference, command_reference], ids=["methods", "options"])
def test_a_generated_page_is_current(reference):
    assert reference.PAGE.read_text() == reference.page(), reference.__doc__


def test_every_setting_is_in_the_manual():
    def keys(kind):
        if isinstance(kind, type) and issubclass(kind, Table):
            for field in msgspec.structs.fields(kind):
                yield field.name
                yield from keys(field.type)
        for inner in typing.get_args(kind):
            yield from keys(inner)

    pages = "".join(
        text_of(f"docs/{name}.md") for name in ("configuration", "audit", "judge", "telemetry", "tasks")
    )
    code = "\n".join([*blocks(pages, "toml"), *re.findall(r"`([^`\n]+)`", pages)])
    assert set(keys(Settings)) - set(re.findall(r"\w+", code)) == set()


def unknown_words(line):
    """The commands and options in a `turnback` command line that the program does not have."""
    context, unknown = click.Context(root), []
    words = iter(shlex.split(line)[1:])
    for word in words:
        command = context.command
        options = {name: param for param in command.get_params(context) for name in param.opts}
        if word == "--":
            break
        if word.startswith("-") and word != "-":
            if word not in options:
                unknown.append(word)
            elif not options[word].is_flag:
                next(words, None)
        elif isinstance(command, click.Group) and word != "COMMAND":
            if not (subcommand := command.get_command(context, word)):
                return [word]
            context = click.Context(subcommand, context)
    return unknown


def test_a_wrong_command_or_option_would_be_noticed():
    assert unknown_words("turnback -C app hooks instal") == ["instal"]
    assert unknown_words("turnback run --lable x -- ls --all") == ["--lable"]


@each_page
def test_the_commands_and_options_that_a_page_shows_exist(page):
    text = text_of(page).replace("\\|", "|")  # As a table has to write it.
    if page == "docs/chat.md":
        text = re.sub(r"turnback (yes|no)\b", "", text)  # Only the chat has these.
    typed = re.findall(r"(?m)^(?:    |\$ )(turnback .*)", text)
    code = "\n".join([*blocks(text), *typed, *re.findall(r"`(turnback [^`\n]+)`", text)])
    # Up to the end of the line, or to one of the shell's operators outside quotes.
    lines = re.findall(r"""(?m)(?:^|[;&|({] *)(turnback(?: (?:'[^']*'|"[^"]*"|[^\s;&|<>)'"])+)+)""", code)
    assert {line: unknown_words(line) for line in lines if unknown_words(line)} == {}


@each_page
@pytest.mark.parametrize("shell", SHELLS)
def test_shell_blocks_parse_and_have_no_comments(page, shell):
    if shell == "zsh":
        install_zsh()
    for script in blocks(text_of(page)):
        subprocess.run([shell, "-n", "-c", script], check=True)
        unquoted = re.sub(r"""'[^']*'|"[^"]*\"""", "", script)
        assert not re.search(r"(^|\s)#", unquoted), script


@pytest.mark.full
@pytest.mark.parametrize(
    "line", ["test a # a comment", "echo *.none", "echo <file>", 'echo "hi!there"', "false"]
)
def test_a_line_that_fails_when_pasted_into_zsh_would_be_noticed(sandbox, line):
    assert paste(sandbox, "zsh", "echo fine").stdout == "fine\n"
    assert paste(sandbox, "zsh", f"{line}\necho went on", status=1).stdout == ""


@each_page
def test_the_settings_that_a_page_shows_are_understood(page, tmp_path):
    for document in map(tomllib.loads, blocks(text_of(page), "toml")):
        if "checks" in document:
            assert checks_in(document, is_foreign=False)
        else:
            values = values_in(document, tmp_path / "config.toml")
            assert values
            assert list(warnings_about(values)) == []
