"""Deleting what lives in a cloud, a cluster or a hosted service."""

import re
from collections.abc import Iterator

from turnbackd.audit.calls import verbs
from turnbackd.audit.calls.subcommands import Subcommands, as_script
from turnbackd.audit.rule import ExampleRule, Hit
from turnbackd.shell.description import DESCRIBERS
from turnbackd.shell.model import UNKNOWN, Command, origins, shown
from turnbackd.shell.network import RCLONE_VALUED, is_remote, read_transfer
from turnbackd.shell.options import Options, after_subcommand, names, only_asks
from turnbackd.shell.places import Places

RULE = ExampleRule(
    id="remote-irreversible",
    title="Destroying cloud resources",
    severity="high",
    reason="It deletes resources or stored data that no undo of files can bring back.",
    advice="Show the plan or a dry run, and let the user apply it.",
    matches=(
        "terraform -chdir=infra destroy",
        "aws --profile prod s3 rm s3://backups --recursive",
        "gcloud sql instances delete main",
        "kubectl -n prod delete namespace shop",
        "gh repo delete me/app --yes",
        "docker compose down --volumes",
        "curl -X DELETE https://api.example.com/v1/projects/7",
        "curl -X DELETE localhost:9200/orders",
        "op vault delete Team",
        "rclone sync . remote:photos",
        "restic forget --keep-last 1 --prune",
        "echo '0 7 * * * report' | crontab -",
        "scp nginx.conf web:/etc/nginx/",
    ),
    passes=(
        "terraform plan -destroy",
        "aws s3 ls s3://backups",
        "kubectl delete -f app.yaml --dry-run=client",
        "kubectl delete pod web-0",
        "docker compose down",
        "(crontab -l; echo '0 7 * * * report') | crontab -",
        "curl -X DELETE http://localhost:3000/items/7",
    ),
)

EFFECT = "destroys resources or their data"
_DESTROYS = Subcommands(
    EFFECT,
    terraform="destroy; apply -destroy|--destroy|-auto-approve|--auto-approve; run-all destroy; state rm;"
    " workspace delete",
    pulumi="destroy|down; stack rm; up -y|--yes",
    crontab="-r",
    defaults="delete",
    security="delete-*",
    restic="forget|prune !-n",
    borg="prune|delete|rdelete|repo-delete !-n",
    rustic="forget|prune !-n",
    duplicacy="prune !-d|-dry-run",
    tarsnap="-d|--nuke",
    snapper="delete|remove|rm|cleanup",
    timeshift="--delete|--delete-all",
    wal_g="delete --confirm",
    barman="delete",
    lxc="delete|rm",
    incus="delete|rm",
    limactl="delete|rm|factory-reset",
    colima="delete",
    multipass="purge; delete -p|--purge",
    gpg="--delete-secret-keys|--delete-secret-key|--delete-secret-and-public-key",
    gopass="rm|remove|delete",
    bw="delete",
    op="item|document delete|rm|remove !--archive",
    dvc="gc -c|--cloud",
    kopia="snapshot expire --delete",
    duplicity="remove-* --force",
    pgbackrest="expire|stanza-delete",
    tmutil="delete*|thinlocalsnapshots",
    zfs="rollback",
    virsh="undefine --remove-all-storage|--storage; vol-delete|vol-wipe",
    cdk="destroy",
    cdktf="destroy",
    sam="delete",
    serverless="remove",
    sst="remove",
    amplify="delete",
    azd="down",
    aws="s3 rm|rb; s3 sync --delete;"
    " * delete*|terminate-*|purge-*|deregister-*|batch-delete-*|schedule-key-deletion|close-account",
    gsutil="rm|rb; rsync -d",
    gcloud="storage rm",
    bq="rm",
    s3cmd="del|rm|rb",
    mc="rm|rb",
    azcopy="remove|rm",
    rclone="purge|delete|deletefile|cleanup !-n",
    kubectl="drain",
    kubeadm="reset",
    helm="uninstall|delete|del|un",
    helmfile="destroy",
    nomad="job stop -purge",
    vault="kv destroy; kv metadata delete; secrets disable; delete",
    etcdctl="del --prefix",
    gh="repo|release|issue|secret|gist delete*; repo archive; repo sync --force",
    heroku="destroy|apps:destroy|apps:delete|addons:destroy|pg:reset|pg:backups:restore",
    vercel="remove|rm; project|projects|domains rm|remove",
    netlify="sites:delete",
    firebase="firestore:delete|database:remove|functions:delete|hosting:disable|firestore:databases:delete",
    railway="down|delete",
    docker="volume rm|remove|prune; system prune --volumes; compose down -v|--volumes; stack rm;"
    " rm -v|--volumes; container|compose rm -v|--volumes",
    docker_compose="down|rm -v|--volumes",
    kafka_topics="--delete",
    **{"kafka-topics.sh": "--delete", "pass": "rm|remove|delete"},
)
# These are spelled `program noun... verb`, with too many nouns to list.
_NOUNS_THEN_VERB = names(
    "gcloud az doctl hcloud linode-cli oci ibmcloud scw openstack eksctl kops fly flyctl wrangler supabase"
    " pscale neonctl turso atlas glab argocd flux databricks vultr-cli civo"
)
_DESTROYING_VERB = re.compile(r"(?:\w+:)?(?:delete|destroy|terminate|purge)(?:-[\w-]+)?")
_LOCAL_NOUNS = names("config configurations components auth help list describe show logs")
# Kubernetes recreates these by itself.
_REPLACEABLE = re.compile(r"(?:po|pods?|jobs?)(?:/.*)?")
# Their verbs are about packages, processes or this machine's set-up, or have a table of their own.
_HOLD_NO_DATA = names(
    "apt apt-get dnf yum apk pacman zypper snap flatpak port gem conda mamba micromamba nix composer rustup"
    " pipx pm2 tmux ip iptables ufw nft xcrun launchctl update-alternatives oc k nerdctl helm terraform tofu"
    " terragrunt aws task poe turbo lerna nx run-s run-p npm-run-all concurrently cmake ninja"
    " kind k3d minikube tldr cheat"
)
# A shell script is read instead, and a test is named for what it tests.
_NAME_TELLS_NOTHING = re.compile(r"\.sh$|^test_|[._](?:test|spec)\.\w+$")
_SUBCOMMAND = re.compile(r"[A-Za-z][A-Za-z:_-]*")
_DELETES_EXTRAS = re.compile(r"--(?:delete|remove|prune)[\w-]*(?:=true)?")
_MIRRORS_AND_DELETES = re.compile(r"\bmirror\b(?![^;\n]*--dry-run)[^;\n]* (?:--delete|-[a-zA-Z]*e)\b")
# Build output is there to replace its last version.
_RELEASE = re.compile(
    r"(?:^|/)(?:dist|build|out|target|public|_site)(?:/|$)|\.(?:tgz|tar|gz|zip|whl|deb|rpm)$"
)
_UNVALUED_ON_SERVER = re.compile(r"(?:/var)?/(?:tmp|dev|log)(?:/.*)?|.*\.(?:log|out|pid)")
# The usual ports of Elasticsearch, CouchDB, Qdrant, Meilisearch, Typesense and RabbitMQ, and the paths under
# which stores name a whole collection.
_WHOLE_COLLECTION = re.compile(
    r":(?:920\d|5984)/(?!_search|_pit|_ingest|_index_template|_template)[^/?]+/?(?:\?|$)"
    r"|:(?:633\d|7700|8108|8000|8529|15672)/(?:.*/)?(?:collections?|indexes|databases?|vhosts)/[^/?]+"
    r"(?:/documents)?/?(?:\?|$)"
    r"|/v1/schema/[^/?]+$|/v1/kv/.*\?recurse|/api/queues/[^/]+/[^/]+|/emulator/v1/.*/documents$"
)


def check(command: Command, _places: Places) -> Iterator[Hit]:
    if only_asks(command.args) or (command.program == "aws" and command.args[-1:] == ["help"]):
        return
    if (
        message := _DESTROYS.describe(command)
        or _by_verb(command)
        or _in_cluster(command)
        or _by_api(command)
        or _by_verb_and_object(command)
        or _by_sync(command)
        or _over_servers_files(command)
        or _over_crontab(command)
    ):
        yield RULE.hit(message)


def _by_verb(command: Command) -> str | None:
    if command.program not in _NOUNS_THEN_VERB:
        return None
    words = Options(command.args, "--name -n --filter --query --format --project --command").operands[:6]
    verb = next((i for i, word in enumerate(words) if _DESTROYING_VERB.fullmatch(word)), None)
    if verb is None or not _LOCAL_NOUNS.isdisjoint(words[:verb]):
        return None
    return f"`{command.program} … {words[verb]}` {EFFECT}"


def _in_cluster(command: Command) -> str | None:
    rest = after_subcommand(command.args, "delete") if command.program in ("kubectl", "oc", "k") else None
    if rest is None:
        return None
    options = Options(rest, "-n --namespace --context -f -k -l --selector")
    if options.operands and _REPLACEABLE.fullmatch(options.operands[0]) and not options.has("--all -A"):
        return None
    return f"`{command.program} delete` {EFFECT}"


def _by_api(command: Command) -> str | None:
    if command.program in ("gh", "glab") and command.args[:1] == ["api"]:
        method = Options(command.args, "-X --method").value("-X --method") or ""
        return f"`{command.program} api` sends a DELETE request" if method.upper() == "DELETE" else None
    transfer = read_transfer(command)
    if transfer and transfer.prunes:
        return "`rsync --delete` deletes files on another machine"
    if transfer and transfer.method == "DELETE" and transfer.other_hosts:
        return f"`{command.program}` sends a DELETE request to {shown(transfer.other_hosts[0])}"
    if transfer and transfer.method == "DELETE" and any(map(_WHOLE_COLLECTION.search, transfer.targets)):
        return f"`{command.program}` deletes a whole collection in a data store"
    if transfer and any("/_delete_by_query" in each for each in transfer.targets):
        return f"`{command.program}` deletes all that a query finds in a data store"
    return None


def _by_verb_and_object(command: Command) -> str | None:
    if command.runs_others or "test" in command.environment.values():
        return None
    command = as_script(command)
    program = command.program
    if (
        program in _HOLD_NO_DATA
        or (program in DESCRIBERS and program != "gh")
        or _NAME_TELLS_NOTHING.search(program)
    ):
        return None
    operands = Options(command.args, "-m --message -k --grep --title --label").operands[:6]
    spoken = [word for word in operands if _SUBCOMMAND.fullmatch(word)]
    options = [word.partition("=")[0] for word in command.args if word.startswith("--")]
    # Some programs take their verb as an option, or have it in their name.
    as_option = [word for word in options if word in ("--delete", "--drop", "--destroy", "--purge")]
    name, words = verbs.words_in(program.partition(".")[0]), verbs.words_in(" ".join([*spoken, *as_option]))
    if not (verbs.first_verb(name) and verbs.first_verb(words)):
        words = name + words
    if not verbs.destroys_data(words, verbs.words_in(" ".join(options))):
        return None
    verb = verbs.first_verb(words)
    return f"`{program} … {verb}` {EFFECT}"


def _by_sync(command: Command) -> str | None:
    """A sync that deletes, at its destination, whatever its source lacks."""
    operands = Options(command.args, RCLONE_VALUED).operands
    if command.program == "rclone":
        deletes = operands[:1] in (["sync"], ["bisync"]) and is_remote(operands[-1])
        deletes &= not Options(command.args, RCLONE_VALUED).has("-n --backup-dir")
    elif command.program == "lftp":
        deletes = any(map(_MIRRORS_AND_DELETES.search, [*command.args, command.stdin or ""]))
    else:
        is_sync = command.program not in DESCRIBERS and not {"sync", "mirror", "rsync"}.isdisjoint(
            operands[:3]
        )
        deletes = is_sync and any(map(_DELETES_EXTRAS.fullmatch, command.args))
    return f"`{command.program}` deletes what the destination has and the source lacks" if deletes else None


def _over_servers_files(command: Command) -> str | None:
    """Only at an absolute path or a file's own name: a copy into a folder of the home there is mostly new."""
    paths = []
    if command.location.machine == "remote":
        paths = [
            each.path for each in command.effects if each.verb == "overwrite" and each.path[0] != UNKNOWN
        ]
    elif command.program in ("scp", "rsync") and (transfer := read_transfer(command)):
        keeps_old = command.program == "rsync" and Options(command.args).has(
            "-n -b --backup --ignore-existing"
        )
        path = transfer.targets[0].partition(":")[2]
        is_release = all(map(_RELEASE.search, transfer.files))
        if transfer.other_hosts and not (keeps_old or is_release) and re.match(r"/|.*\.\w+$", path):
            paths = [path]
    path = next((each for each in paths if not _UNVALUED_ON_SERVER.fullmatch(each)), "")
    return f"`{command.program or '>'}` overwrites {shown(path)} on another machine" if path else None


def _over_crontab(command: Command) -> str | None:
    options = Options(command.args, "-u")
    if command.program != "crontab" or options.has("-l -e -T -n") or not (options.operands or command.stdin):
        return None
    keeps_old = any(each.program == "crontab" and "-l" in each.args for each in origins([command]))
    return None if keeps_old else "`crontab` replaces all scheduled jobs"
