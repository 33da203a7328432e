"""A Mac's own programs."""

import os
from itertools import pairwise

from turnbackd.shell.description import Description, describes
from turnbackd.shell.model import WriteScope
from turnbackd.shell.options import Options, names

_SIPS_LOOKS = names("-g --getProperty --verify -1 --oneLine -h --help -H --formats")
_PLUTIL_EDITS = names("-convert -insert -replace -remove -create -extract")


@describes("ditto")
def _ditto(it: Description) -> WriteScope:
    options = Options(it.args, "--arch --bom --zlibCompressionLevel")
    *sources, target = list(map(str, options.operands)) or [""]
    if options.has("-c -x"):
        it.does("overwrite" if options.has("-c") else "edit", target, recursive=options.has("-x"))
        return WriteScope.ANYWHERE
    for source in sources:
        it.does("read", source, recursive=True)
        # A folder's contents are merged into the target, and a file is put in it.
        is_put_inside = it.finds(source, os.path.isfile) and it.finds(target, os.path.isdir)
        it.does("edit", f"{target}/{os.path.basename(source)}" if is_put_inside else target, source=source)
    return WriteScope.NAMED


@describes("sips")
def _sips(it: Description) -> WriteScope:
    """Its options take up to three values, so its files are told by their being there."""
    options = Options(it.args, "-o --out")
    if _SIPS_LOOKS.issuperset(word for word in it.args if word.startswith("-")):
        return WriteScope.NAMED
    files = [word for word in options.operands if it.finds(word) or "*" in word]
    output = options.value("-o --out")
    if output and it.finds(output, os.path.isdir):
        it.does("overwrite", *(f"{output}/{os.path.basename(file)}" for file in files))
    else:
        it.does("edit", *([output] if output else files))
    return WriteScope.ANYWHERE


@describes("plutil")
def _plutil(it: Description) -> WriteScope:
    if _PLUTIL_EDITS.isdisjoint(it.args) or (
        "-extract" in it.args and "raw" in it.args and "-o" not in it.args
    ):
        return WriteScope.NAMED
    outputs = [word for option, word in pairwise(it.args) if option == "-o"]
    it.does(
        "edit",
        *(outputs or [word for word in it.args[1:] if word is it.args[-1] or it.finds(word, os.path.isfile)]),
    )
    return WriteScope.ANYWHERE


@describes("plistbuddy")
def _plist_buddy(it: Description) -> WriteScope:
    options = Options(it.args, "-c")
    commands = options.values("-c")
    if not (commands and all(each.lower().startswith(("print", "help")) for each in commands)):
        it.does("edit", *options.operands)
    return WriteScope.NAMED
