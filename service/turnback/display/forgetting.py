"""What forgetting a path means for git, as the CLI and the console say it."""

from collections.abc import Iterator

from turnback.display.words import byte_size, plural
from turnback.protocol.maintenance import GitCopies


def git_lines(copies: GitCopies) -> Iterator[str]:
    if copies.objects:
        yield f"That includes the copies of {plural(copies.objects, 'object')} of {copies.git_dir}."
    if copies.packs:
        yield (
            f"That includes the copies of {plural(copies.packs, 'pack')} of {copies.git_dir}"
            f" ({byte_size(copies.pack_bytes)}), so undo cannot bring back the commits in them."
        )
    if copies.is_in_repository:
        yield (
            f"The repository itself still holds it, in {copies.git_dir}. Remove it from the index, the"
            " stashes and the commits, expire the reflog, run `git gc --prune=now`, and then forget it again."
        )
