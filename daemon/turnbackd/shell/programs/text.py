"""Programs that print, search, convert or edit the content of files."""

import re
from collections.abc import Sequence

from turnbackd.shell.description import Description, Row, add_rows, describes
from turnbackd.shell.model import UNKNOWN, Word, WriteScope
from turnbackd.shell.options import Options

NAMED, ANYWHERE = WriteScope.NAMED, WriteScope.ANYWHERE

# The parts of a sed script that write no file and run nothing: addresses, `s` and `y`, text, and the rest.
_HARMLESS_SED = r"""[\s\d;{}!,$~+]+ | /(?:\\.|[^/\\])*/[IM]*
    | [sy](.) (?:(?:\\.|(?!\1)[^\\])*\1){2} [gpiImM\d]*
    | [aicr\#](?:\\.|[^\n\\])* | [:btT][^;\n]* | [dDgGhHlnNpPqQxz=]"""
_SED_PART = re.compile(rf"{_HARMLESS_SED} | [wW]\s*(?P<output>[^\n]+)", re.VERBOSE | re.DOTALL)
_SED_IN_PLACE = re.compile(r"(-[nErsuz]*)[iI](.*)|(?:--in-place|--in-pl?a?c?|--in)(?:=(.*))?")
_PERL_IN_PLACE = re.compile(r"(-[\dalnpsw]*)i(.*)")
_AWK_DOES_MORE = re.compile(r"(?s)print.*[>|]|\|&? *getline|system *\(|^-[if]")
_AWK_OUTPUT = re.compile(r'(>>?)\s*"([^"]+)"')
_CHANGES_ROWS = re.compile(r"(?i)\b(?:alter|insert|create|vacuum)\b|\.imp")
_LOSES_ROWS = re.compile(rf"(?i)\b(?:drop|delete|update|replace|truncate)\b|\.re[as]|{UNKNOWN}")

add_rows(
    {
        "cat tac nl more head tail bat batcat strings od hexdump base32 cut rev zcat diff paste": Row(
            NAMED, "read"
        ),
        "less": Row(NAMED, "read", outputs="-o -O --log-file"),
        "sort base64": Row(NAMED, "read", outputs="-o --output --out"),
        "shuf iconv": Row(NAMED, "read", outputs="-o --output", valued="-f -t -n -i"),
        "uniq": Row(NAMED, "read", writes_second=True, valued="-f -s -w"),
        "xxd": Row(NAMED, "read", writes_second=True, valued="-s -l -c -g -o -n -len -cols -seek"),
        "json.tool": Row(NAMED, writes_second=True, valued="--indent"),
        "gpg age": Row(ANYWHERE, "read", outputs="-o --output"),
        "pandoc": Row(ANYWHERE, outputs="-o --output"),
        "pg_dump pg_dumpall": Row(ANYWHERE, outputs="-f --file"),
        "mysqldump": Row(ANYWHERE, outputs="--result-file"),
        "ed ex vi vim nvim": Row(ANYWHERE, "edit", valued="-c -u -S --cmd"),
        "dos2unix unix2dos mogrify optipng jpegoptim": Row(ANYWHERE, "edit"),
        "patch strip": Row(ANYWHERE, "edit", outputs="-o --output", valued="-p -i -d --input"),
    }
)


@describes("grep egrep fgrep rg ag")
def _grep(it: Description) -> WriteScope:
    options = Options(it.args, "-e -f --regexp -A -B -C -m -g --glob --include --exclude --exclude-dir")
    if not options.has("-l -L -c -q --quiet --count"):
        it.does("read", *options.operands[0 if options.has("-e -f --regexp") else 1 :])
    return ANYWHERE if it.program == "rg" and options.has("--pre") else NAMED


@describes("jq yq")
def _jq(it: Description) -> WriteScope:
    options = Options(it.args)
    is_in_place = it.program == "yq" and options.has("-i --inplace --in-place")
    it.does("edit" if is_in_place else "read", *options.operands[1:])
    return ANYWHERE if is_in_place or (it.program == "yq" and options.has("-s")) else NAMED


@describes("sed")
def _sed(it: Description) -> WriteScope:
    suffix, args = _take_in_place(it.args, _SED_IN_PLACE)
    options = Options([*filter(None, args)], "-e --expression -f --file")
    scripts, files = options.values("-e --expression"), options.operands
    if not options.has("-e --expression -f --file"):
        scripts, files = files[:1], files[1:]
    if suffix is None:
        it.does("read", *files)
    else:
        # It writes a new file and gives that the name, unless it is told to write through a symlink.
        it.does("edit", *files, harm="rewrites" if options.has("--follow-symlinks") else "removes")
        _keeps_backups(it, files, suffix)
    is_known = not (options.has("-f --file") or re.search("[*/]", suffix or ""))
    for script in scripts:
        position = 0
        while part := _SED_PART.match(script, position):
            it.does("overwrite", part["output"] or "")
            position, is_known = part.end(), is_known and not part["output"]
        is_known &= position == len(script)
    return NAMED if is_known else ANYWHERE


@describes("perl ruby")
def _perl(it: Description) -> WriteScope:
    suffix, args = _take_in_place(it.args, _PERL_IN_PLACE)
    if suffix is not None:
        options = Options(args, "-e -E -I -M -m -r -F")
        files = options.operands[0 if options.has("-e -E") else 1 :]
        it.does("edit", *files)
        _keeps_backups(it, files, suffix)
    return ANYWHERE


def _take_in_place(args: Sequence[Word], pattern: re.Pattern[str]) -> tuple[str | None, list[Word]]:
    """The suffix of `-i`, or None without that option; and the other arguments. Getopt cannot read it."""
    for at, word in enumerate(args):
        if found := pattern.fullmatch(word):
            flags = [Word(found[1])] if found[1] not in (None, "-") else []
            return "".join(filter(None, found.groups()[1:])), [*args[:at], *flags, *args[at + 1 :]]
    return None, list(args)


def _keeps_backups(it: Description, files: Sequence[str], suffix: str) -> None:
    if suffix:
        for file in files:
            it.does("edit", file + suffix, harm="removes", source=file)


@describes("awk gawk mawk")
def _awk(it: Description) -> WriteScope:
    options = Options(it.args, "-F -v -f -e -i --include")
    programs, files = options.values("-e"), options.operands
    if not options.has("-e -f"):
        programs, files = files[:1], files[1:]
    it.does("edit" if "inplace" in options.values("-i --include") else "read", *files)
    for program in programs:
        for operator, file in _AWK_OUTPUT.findall(program.partition("print")[2]):
            it.does("add" if operator == ">>" else "overwrite", file)
    return ANYWHERE if options.has("--include") or any(map(_AWK_DOES_MORE.search, it.args)) else NAMED


@describes("openssl")
def _openssl(it: Description) -> WriteScope:
    options = Options(it.args, "-in -out -keyout -key -inkey")
    it.does("read", *options.operands, *options.values("-in"))
    it.does("overwrite", *options.values("-out -keyout"))
    return ANYWHERE


@describes("sqlite3 duckdb")
def _database(it: Description) -> WriteScope:
    options = Options(it.args, "-cmd -c -separator -newline -nullvalue -init")
    file, *statements = options.operands or [Word("")]
    text = " ".join([*statements, *options.values("-cmd -c"), it.command.stdin or ""])
    if file != ":memory:" and ((loses := _LOSES_ROWS.search(text)) or _CHANGES_ROWS.search(text)):
        it.does("edit" if loses else "add", file)
    return ANYWHERE


@describes("ffmpeg convert magick")
def _convert_media(it: Description) -> WriteScope:
    if len(Options(it.args).operands) > 1:
        it.does("edit", it.args[-1])
    return ANYWHERE
