"""Everyday commands that only look at something else: a service, a container, a package list, an archive."""

import re

from turnbackd.shell.model import Command
from turnbackd.shell.options import Options, names

_LISTS_PACKAGES = "list ls show view info why outdated freeze tree"
# The subcommands that write no file here. Agents often wait in them for minutes.
_SUBCOMMANDS = {
    **dict.fromkeys(names("docker podman docker-compose"), "ps images logs inspect stats top info version"),
    **dict.fromkeys(names("pip pip3 npm pnpm brew"), _LISTS_PACKAGES),
    "kubectl": "get describe logs top wait explain version",
    "systemctl": "status is-active list-units",
    "turnback": "log show diff status",
}
_GH_VERBS = names("view list status checks watch diff")
_ACTIVATES_ENVIRONMENT = re.compile(r"(?:.*/)?bin/activate")


def only_looks(command: Command) -> bool:
    program, args = command.program, command.args
    operands = Options(args, "-n --namespace --context -f --file -R --repo -C").operands
    match program:
        case "gh":
            return len(operands) > 1 and operands[1] in _GH_VERBS
        case "docker" | "podman" if operands[:1] == ["compose"]:
            operands = operands[1:]
        case "source" | ".":
            return bool(args and _ACTIVATES_ENVIRONMENT.fullmatch(args[0]))
        case "tar":
            return bool(args and re.fullmatch(r"-?[vzjJ]*t[vzjJ]*f|--list", args[0]))
        case "unzip":
            return args[:1] == ["-l"]
        case "json.tool":
            return len(operands) < 2
    return bool(operands) and operands[0] in names(_SUBCOMMANDS.get(program, ""))
