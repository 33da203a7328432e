"""Effects that undoing files cannot reverse. An undo lists these as left to do by hand."""

from collections.abc import Iterator

from turnbackd.audit.calls.subcommands import Subcommands
from turnbackd.audit.rule import ExampleRule, Hit
from turnbackd.shell.model import Command, shown
from turnbackd.shell.network import read_transfer
from turnbackd.shell.places import Places, Zone
from turnbackd.shell.programs.git import read_git

RULE = ExampleRule(
    id="non-compensable-write",
    title="Effects that undo cannot reverse",
    severity="info",
    reason="It changes something other than the workspace's files, so undo cannot take it back.",
    advice="If you undo this turn, reverse this by hand.",
    matches=(
        "git push origin topic",
        "curl -X POST https://example.com/api/orders -d '{}'",
        "echo done | sudo tee -a /etc/motd",
        "sudo apt-get install -y jq",
        "gh pr create --fill",
        "kubectl apply -f app.yaml",
    ),
    passes=(
        "git status",
        "curl https://example.com",
        "npm install",
        "pytest > /tmp/out.log 2>/dev/null",
        "gh pr view 7",
    ),
)

_CHANGES = Subcommands(
    "changes something outside the workspace",
    gh="pr|issue|repo|gist|label create|merge|close|comment|edit|review|reopen|fork; workflow run;"
    " secret set; release upload",
    glab="mr|issue create|merge|close|note",
    kubectl="apply|create|delete|patch|scale|replace|set|label|annotate; rollout restart|undo",
    helm="install|upgrade|rollback",
    terraform="apply|import",
    pulumi="up",
    cdk="deploy",
    serverless="deploy",
    fly="deploy",
    vercel="deploy; --prod",
    netlify="deploy",
    firebase="deploy",
    wrangler="deploy",
    gcloud="* deploy|create|update; * * deploy|create|update",
    az="* create|update; * * create|update",
    aws="* create-*|put-*|update-*|run-*|send-*|publish|deploy",
    apt="install|remove|purge|upgrade",
    dnf="install|remove|upgrade",
    yum="install|remove|update",
    apk="add|del",
    brew="install|uninstall|upgrade",
    npm="install|i|uninstall -g|--global",
    pipx="install|uninstall",
    cargo="install|uninstall",
    systemctl="start|stop|restart|enable|disable",
    docker="system|image prune; rmi",
    prisma="migrate deploy",
    alembic="upgrade|downgrade",
)


def check(command: Command, places: Places) -> Iterator[Hit]:
    git = read_git(command)
    transfer = read_transfer(command)
    if git.verb == "push" and not git.options.has("-n --dry-run --help"):
        yield RULE.hit("`git push` changes the remote")
    elif transfer and transfer.writes and transfer.other_hosts:
        yield RULE.hit(f"`{command.program}` sends data to {shown(transfer.other_hosts[0])}")
    elif command.location.machine != "container" and (message := _CHANGES.describe(command)):
        yield RULE.hit(message)
    # The members of an archive are saved one by one, so their folder is not reported.
    for path in (each.path for each in command.effects if each.verb != "read" and not each.members):
        if places.zone(path) in (Zone.OUTSIDE, Zone.SYSTEM) and not places.is_derived(path):
            yield RULE.hit(
                f"`{command.program or '>'}` changes {shown(path)}, outside the workspace", path=shown(path)
            )
