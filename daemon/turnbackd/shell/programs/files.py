"""Programs that delete, make, download or list files, and those that touch none."""

from turnbackd.shell.description import Description, Row, add_rows, describes
from turnbackd.shell.finding_files import read_search
from turnbackd.shell.model import WriteScope
from turnbackd.shell.network import read_transfer
from turnbackd.shell.options import Options
from turnbackd.shell.programs.copying import NO_CONTENT

NAMED, ANYWHERE = WriteScope.NAMED, WriteScope.ANYWHERE

add_rows(
    {
        ": [ [[ test true false echo printf cd pushd popd pwd export declare local set unset read shift exit"
        " return wait sleep jobs type which whereis hash alias printenv date cal id whoami groups hostname"
        " ls dir exa eza stat file du df free ps pgrep lsof readlink realpath basename dirname seq expr yes"
        " nproc zgrep ack wc tr join comm column fold fmt expand cmp man tput clear tokei md5sum sha1sum"
        " sha256sum sha512sum shasum cksum dig nslookup host ping getent uname uptime kill pkill killall ss"
        " netstat journalctl": Row(NAMED),
        "rm unlink": Row(NAMED, "delete", recursive_with="-r -R --recursive"),
        "srm wipe": Row(ANYWHERE, "delete", recursive_with="-r -R --recursive"),
        "shred": Row(NAMED, "wipe", valued="-n -s --iterations --size"),
        # It takes away only empty folders, so nothing is lost.
        "rmdir": Row(NAMED, "edit", harm="removes", anywhere_with="-p --parents"),
        "touch": Row(NAMED, "add", valued="-d -t -r --date --reference"),
        "mkdir": Row(NAMED, "add", valued="-m --mode"),
        "fallocate": Row(ANYWHERE, "edit", valued="-l -o --length --offset"),
        "tree": Row(NAMED, outputs="-o"),
        "cloc": Row(NAMED, outputs="--out --report-file"),
    }
)


@describes("rimraf del-cli trash trash-put")
def _remove_trees(it: Description) -> WriteScope:
    it.does("delete", *Options(it.args).operands, recursive=True)
    return ANYWHERE


@describes("rename")
def _rename(it: Description) -> WriteScope:
    it.does("edit", *Options(it.args).operands[1:], recursive=True, harm="removes")
    return ANYWHERE


@describes("truncate")
def _truncate(it: Description) -> WriteScope:
    options = Options(it.args, "-s --size -r --reference")
    it.does("wipe" if options.value("-s --size") == "0" else "overwrite", *options.operands)
    return NAMED


@describes("dd")
def _dd(it: Description) -> WriteScope:
    settings = dict(word.partition("=")[::2] for word in it.args)
    it.does("read", settings.get("if", ""))
    it.does("wipe" if settings.get("if") in NO_CONTENT else "overwrite", settings.get("of", ""))
    return NAMED


@describes("tee sponge")
def _tee(it: Description) -> WriteScope:
    options = Options(it.args)
    it.does("add" if options.has("-a --append") else "overwrite", *options.operands)
    return NAMED


@describes("chmod chown chgrp")
def _chmod(it: Description) -> WriteScope:
    options = Options(it.args, "--reference")
    # In `chmod -x FILE` the mode looks like an option.
    has_mode = len(options.operands) > 1 and not options.has("--reference -r -w -x")
    # No owner is recorded, so saving a whole tree before `chown -R` would gain nothing.
    recursive = it.program == "chmod" and options.has("-R --recursive")
    it.does("chmod", *options.operands[has_mode:], recursive=recursive)
    return NAMED


@describes("find fd fdfind")
def _find(it: Description) -> WriteScope:
    search = read_search(it.command)
    if search.deletes:
        it.does("delete", *search.selected, recursive=True)
    it.does("overwrite", *search.outputs)
    return NAMED


@describes("curl wget fetch aria2c http https xh")
def _download(it: Description) -> WriteScope:
    transfer = read_transfer(it.command)
    assert transfer
    it.does("overwrite", *transfer.saves)
    # A server, or a file of options, may choose the names.
    is_plain = it.program == "curl" and not (transfer.saves or Options(it.args).has("-K --config"))
    return NAMED if is_plain else ANYWHERE
