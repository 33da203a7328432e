"""The one way by which a lineage's texts get into a pack: redacted, cut short, and counted."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from turnback.protocol.evidence import Round
from turnbackd.evidence.lineage import Lineage, Source
from turnbackd.text.secrets import redact

TEXT_LENGTH = 240
_PATH_LENGTH = 1024


def scrubbed(lineage: Lineage) -> tuple[Lineage, bool]:
    """The redacted lineage, and whether a text was cut. Findings were redacted when they were made."""
    counts = {source: Counter(found) for source, found in lineage.redactions.items()}
    was_cut = False

    def scrubber(source: Source, limit: int) -> Callable[[str], str]:
        known: dict[str, str] = {}

        def scrub(text: str) -> str:
            nonlocal was_cut
            if text not in known:
                clean, found = redact(text.encode(errors="replace").decode())
                counts.setdefault(source, Counter()).update(found)
                was_cut |= len(clean) > limit
                known[text] = clean if len(clean) <= limit else clean[: limit - 1] + "…"
            return known[text]

        return scrub

    text, path = scrubber("other_text", TEXT_LENGTH), scrubber("paths", _PATH_LENGTH)
    clean = replace(
        lineage,
        goal=text(lineage.goal),
        title=lineage.title and text(lineage.title),
        agents=list(map(text, lineage.agents)),
        next_action=text(lineage.next_action),
        agent=lineage.agent and text(lineage.agent),
        routing=lineage.routing and structs.replace(lineage.routing, reason=text(lineage.routing.reason)),
        rounds=[_round(each, text) for each in lineage.rounds],
        sessions=[structs.replace(each, session_id=text(each.session_id)) for each in lineage.sessions],
        files=[
            file._replace(path=path(file.path), old_path=file.old_path and path(file.old_path))
            for file in lineage.files
        ],
        checks=[
            check._replace(command=text(check.command), run_by=check.run_by and text(check.run_by))
            for check in lineage.checks
        ],
        warnings=list(map(text, lineage.warnings)),
        errors=list(map(text, lineage.errors)),
        unseen=list(dict.fromkeys(map(text, lineage.unseen))),
        redactions=counts,
    )
    return clean, was_cut


def _round(each: Round, text: Callable[[str], str]) -> Round:
    return structs.replace(
        each,
        status=text(each.status),
        fail_checks=list(map(text, each.fail_checks)),
        warn_checks=list(map(text, each.warn_checks)),
        next_action=text(each.next_action),
    )
