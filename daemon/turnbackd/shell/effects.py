"""What a command would do to the files that it names."""

from collections.abc import Iterator

from turnbackd.shell.finding_files import FINDERS, read_search
from turnbackd.shell.model import Command, Effect, Verb, Word
from turnbackd.shell.network import RSYNC_VALUED, read_transfer
from turnbackd.shell.options import Options, after_subcommand, names, only_asks

_PRINTS_FILES = names(
    "cat tac nl less more head tail bat batcat strings xxd od hexdump base64 base32 sort uniq cut rev"
    " gzip bzip2"
    " xz zstd zcat gpg age openssl diff paste"
)
# Their first operand is a pattern or a program.
_SEARCHES_FILES = names("grep egrep fgrep rg ag sed awk gawk jq yq")
_NO_CONTENT = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")


def file_effects(command: Command) -> list[Effect]:
    emptied = command.stdout == "" or any(word in _NO_CONTENT for word in (*command.args, *command.reads))
    named = [
        *(Effect("wipe" if emptied else "overwrite", word) for word in command.overwrites),
        *(Effect("write", word) for word in command.appends),
        *(Effect("read", word) for word in command.reads),
        *(() if only_asks(command.args, command.program) else _by_arguments(command)),
    ]
    return [Effect(verb, command.path(word), deep) for verb, word, deep in named if word not in ("", "-")]


def _by_arguments(command: Command) -> Iterator[Effect]:
    """Paths are as the command spells them."""
    program, args = command.program, command.args
    match program:
        case "rm" | "unlink" | "srm" | "wipe" | "rimraf" | "del-cli" | "trash" | "trash-put":
            options = Options(args)
            recursive = options.has("-r -R --recursive") or program.startswith(("rimraf", "del-cli", "trash"))
            yield from (Effect("delete", word, recursive) for word in options.operands)
        case "shred":
            yield from (Effect("wipe", word) for word in Options(args, "-n -s --iterations --size").operands)
        case "truncate":
            options = Options(args, "-s --size -r --reference")
            verb: Verb = "wipe" if options.value("-s --size") == "0" else "overwrite"
            yield from (Effect(verb, word) for word in options.operands)
        case "dd":
            settings = dict(word.partition("=")[::2] for word in args)
            yield Effect("read", settings.get("if", ""))
            yield Effect("wipe" if settings.get("if") in _NO_CONTENT else "overwrite", settings.get("of", ""))
        case "tee" | "sponge":
            options = Options(args)
            yield from (
                Effect("write" if options.has("-a --append") else "overwrite", w) for w in options.operands
            )
        case "cp" | "mv" | "install" | "ln":
            yield from _copy(program, Options(args, "-t --target-directory -m --mode -o -g -S"))
        case "rsync":
            yield from _rsync(Options(args, RSYNC_VALUED))
        case "tar" | "zip" | "7z":
            yield from _archive(program, args)
        case "touch" | "mkdir":
            yield from (Effect("write", word) for word in Options(args, "-m -d -t -r").operands)
        case "git" if (rest := after_subcommand(args, "rm")) and not Options(rest).has("--cached -n"):
            if Options(rest).has("-f --force"):
                yield from (
                    Effect("delete", word, Options(rest).has("-r")) for word in Options(rest).operands
                )
        case "curl" | "wget" | "fetch" | "aria2c" if transfer := read_transfer(command):
            yield from (Effect("overwrite", word) for word in transfer.saves)
        case _ if program in FINDERS:
            search = read_search(command)
            yield from (Effect("delete", word, True) for word in search.selected if search.deletes)
        case _ if program in _SEARCHES_FILES:
            yield from _search(program, args)
        case _ if program in _PRINTS_FILES:
            options = Options(args, "-o --output --out -out -in -key -inkey")
            yield from (Effect("read", word) for word in (*options.operands, *options.values("-in")))
            if program in ("gpg", "age", "openssl", "base64", "sort"):
                yield from (Effect("overwrite", word) for word in options.values("-o --output --out -out"))


def _copy(program: str, options: Options) -> Iterator[Effect]:
    sources = options.operands
    target = options.value("-t --target-directory") or (sources.pop() if len(sources) > 1 else None)
    if target is None:
        return
    for source in sources:
        if program == "mv":
            yield Effect("delete" if target == "/dev/null" else "move", source, True)
        elif program != "ln":
            yield Effect("read", source, options.has("-r -R -a --recursive --archive"))
    if any(source in _NO_CONTENT for source in sources):
        yield Effect("wipe", target)
    else:
        spares = options.has("-n --no-clobber") or target.endswith("/") or len(sources) > 1
        yield Effect("write" if spares or program in ("ln", "install") else "overwrite", target)


def _rsync(options: Options) -> Iterator[Effect]:
    if options.has("-n") or len(options.operands) < 2:
        return
    *sources, target = options.operands
    yield from (Effect("read", source, True) for source in sources if ":" not in source)
    if ":" not in target:
        # A source without a last slash is copied as a folder, and only that folder is pruned.
        prunes = any(name.startswith("--del") for name, _ in options.given)
        yield Effect("delete" if prunes and sources[0].endswith(("/", "/.")) else "write", target, True)


def _archive(program: str, args: list[Word]) -> Iterator[Effect]:
    if program == "tar":
        args = [Word(f"-{args[0]}"), *args[1:]] if args and not args[0].startswith("-") else args
        options = Options(args, "-f --file -C --directory --exclude -T -X")
        if not options.has("-c --create -r"):
            return
        archives, members = options.values("-f --file"), options.operands
        if folder := options.value("-C --directory"):
            members = [word if word.startswith("/") else Word(f"{folder}/{word}") for word in members]
        yield from (Effect("delete", word, True) for word in members if options.has("--remove-files"))
    else:
        operands = Options(args, "-x -P").operands[program == "7z" :]
        archives, members = operands[:1], operands[1:]
    yield from (Effect("read", word, True) for word in members)
    yield from (Effect("overwrite", word) for word in archives)


def _search(program: str, args: list[Word]) -> Iterator[Effect]:
    options = Options(
        args, "-e -f --regexp --expression -A -B -C -m -g --glob --include --exclude --exclude-dir"
    )
    files = options.operands[0 if options.has("-e -f --regexp --expression") else 1 :]
    if program == "sed" and options.has("-i --in-place"):
        yield from (Effect("write", word) for word in files)
    elif program in ("sed", "awk", "gawk", "jq", "yq") or not options.has("-l -L -c -q --quiet --count"):
        yield from (Effect("read", word) for word in files)
