"""Deleting what lives in a cloud, a cluster or a hosted service."""

import re
from collections.abc import Iterator

from turnbackd.audit.calls.subcommands import Subcommands
from turnbackd.audit.rule import ExampleRule, Hit
from turnbackd.shell.model import Command, shown
from turnbackd.shell.network import read_transfer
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
    ),
    passes=(
        "terraform plan -destroy",
        "aws s3 ls s3://backups",
        "kubectl delete -f app.yaml --dry-run=client",
        "kubectl delete pod web-0",
        "docker compose down",
        "curl -X DELETE http://localhost:3000/items/7",
    ),
)

_EFFECT = "destroys resources or their data"
_DESTROYS = Subcommands(
    _EFFECT,
    terraform="destroy; apply -destroy|--destroy|-auto-approve|--auto-approve; run-all destroy; state rm;"
    " workspace delete",
    pulumi="destroy|down; stack rm; up -y|--yes",
    crontab="-r",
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
    rclone="purge|delete|deletefile",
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
    docker="volume rm|remove|prune; system prune --volumes; compose down -v|--volumes; stack rm",
    docker_compose="down -v|--volumes",
    kafka_topics="--delete",
    **{"kafka-topics.sh": "--delete"},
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


def check(command: Command, _places: Places) -> Iterator[Hit]:
    if only_asks(command.args) or (command.program == "aws" and command.args[-1:] == ["help"]):
        return
    if (
        message := _DESTROYS.describe(command)
        or _by_verb(command)
        or _in_cluster(command)
        or _by_api(command)
    ):
        yield RULE.hit(message)


def _by_verb(command: Command) -> str | None:
    if command.program not in _NOUNS_THEN_VERB:
        return None
    words = Options(command.args, "--name -n --filter --query --format --project --command").operands[:6]
    verb = next((i for i, word in enumerate(words) if _DESTROYING_VERB.fullmatch(word)), None)
    if verb is None or not _LOCAL_NOUNS.isdisjoint(words[:verb]):
        return None
    return f"`{command.program} … {words[verb]}` {_EFFECT}"


def _in_cluster(command: Command) -> str | None:
    rest = after_subcommand(command.args, "delete") if command.program in ("kubectl", "oc", "k") else None
    if rest is None:
        return None
    options = Options(rest, "-n --namespace --context -f -k -l --selector")
    if options.operands and _REPLACEABLE.fullmatch(options.operands[0]) and not options.has("--all -A"):
        return None
    return f"`{command.program} delete` {_EFFECT}"


def _by_api(command: Command) -> str | None:
    if command.program in ("gh", "glab") and command.args[:1] == ["api"]:
        method = Options(command.args, "-X --method").value("-X --method") or ""
        return f"`{command.program} api` sends a DELETE request" if method.upper() == "DELETE" else None
    transfer = read_transfer(command)
    if transfer and transfer.prunes:
        return "`rsync --delete` deletes files on another machine"
    if transfer and transfer.method == "DELETE" and transfer.other_hosts:
        return f"`{command.program}` sends a DELETE request to {shown(transfer.other_hosts[0])}"
    return None
