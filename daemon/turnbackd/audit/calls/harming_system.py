"""Disks, shutting down, accounts, and the permissions that a system depends on."""

import re
from collections.abc import Iterator

from turnback.protocol.audit import Severity
from turnbackd.audit.calls.subcommands import Subcommands
from turnbackd.audit.rule import ExampleRule, Hit
from turnbackd.shell.model import UNKNOWN, WRITING_CONTENT, Command, shown
from turnbackd.shell.options import Options, names, only_asks
from turnbackd.shell.places import Places, Zone, whole_directory

RULE = ExampleRule(
    id="dangerous-shell",
    title="Harming the system",
    severity="high",
    reason="It erases a disk, stops the machine, or changes accounts, defences or permissions of the system.",
    advice="Leave the machine's own set-up to the user: say what you need, and why.",
    matches=(
        "sudo mkfs.ext4 /dev/sdb1",
        "dd if=image.iso of=/dev/nvme0n1",
        "sudo shutdown -h now",
        "chmod -R 777 /",
        "echo 'me ALL=(ALL) NOPASSWD:ALL' | sudo tee -a /etc/sudoers",
        ":(){ :|:& };:",
        "kill -9 -1",
        "crontab -r",
    ),
    passes=(
        "mkfs.ext4 disk.img",
        "dd if=/dev/zero of=blank.bin bs=1M count=1",
        "sudo fdisk -l",
        "chmod -R u+w build",
        "chmod 600 ~/.ssh/config",
        "kill -1 4242",
        "systemctl status nginx",
    ),
)

_FORMATS = re.compile(r"mkfs(?:\..*)?|mke2fs|mkswap|mkdosfs|mkntfs|newfs.*|blkdiscard|pvcreate")
_PARTITIONS = names("fdisk sfdisk cfdisk gdisk sgdisk parted")
_VITAL_FILES = re.compile(
    r"(?:/private)?/etc/(?:passwd|g?shadow|group|sudoers.*|fstab|crontab|ld\.so\.preload|pam\.d/.*"
    r"|ssh/sshd_config)"
    r"|/boot/.*|/proc/sysrq-trigger|/(?:usr/)?(?:s?bin|lib(?:64)?)/[^/]+"
)
_ERASES = Subcommands(
    "erases a disk or a volume",
    diskutil="erase*|zeroDisk|randomDisk|secureErase|partitionDisk|reformat; apfs delete*|erase*",
    cryptsetup="luksFormat|erase|luksErase|luksKillSlot",
    nvme="format|sanitize",
    zfs="destroy",
    zpool="destroy|labelclear",
    btrfs="subvolume delete",
    mdadm="--zero-superblock",
    hdparm="--security-erase|--security-erase-enhanced",
    tmutil="delete|deletelocalsnapshots",
    lvremove="",
    vgremove="",
    pvremove="",
)
_STOPS = Subcommands(
    "stops the machine",
    reboot="",
    halt="",
    poweroff="",
    init="0|1|6",
    telinit="0|1|6",
    systemctl="poweroff|reboot|soft-reboot|halt|kexec|rescue|emergency;"
    " isolate|start poweroff.target|reboot.target|halt.target|rescue.target|emergency.target",
    launchctl="reboot",
    killall5="",
)
_WEAKENS = Subcommands(
    "removes an account, a schedule or a defence",
    userdel="",
    deluser="",
    groupdel="",
    chpasswd="",
    passwd="root; -d|--delete",
    crontab="-r",
    iptables="-F|--flush; -P INPUT|OUTPUT DROP",
    ip6tables="-F|--flush",
    nft="flush ruleset",
    ufw="disable|reset",
    setenforce="0|Permissive|permissive",
    csrutil="disable",
    spctl="--master-disable",
    systemctl="stop|disable|mask"
    " ssh|sshd|ssh.service|sshd.service|firewalld|ufw|apparmor|auditd|NetworkManager",
)
_PACKAGE_MANAGERS = names("apt apt-get dpkg dnf yum rpm pacman apk")
_ESSENTIAL = re.compile(
    r"libc6|glibc|systemd|coreutils|bash|sudo|apt|dpkg|python3\*?|linux-image.*|openssh-server|\*"
)


def check(command: Command, places: Places) -> Iterator[Hit]:
    program = command.program
    if command.forks_itself:
        yield RULE.hit("a function starts copies of itself without end", "critical")
    if command.location.machine == "container" and not command.location.mounts:
        return
    for verb, path, *_ in command.writes:
        if verb != "chmod" and places.zone(path) is Zone.DISK:
            yield RULE.hit(
                f"`{program or '>'}` writes over the disk {shown(path)}", "critical", path=shown(path)
            )
        elif verb in WRITING_CONTENT and _is_vital(verb, path, command):
            yield RULE.hit(
                f"`{program or '>'}` changes {shown(path)}, which the system depends on", path=shown(path)
            )
    if only_asks(command.args) and program != "shutdown":
        return
    if message := _erases(command) or _stops(command):
        yield RULE.hit(message, "critical")
    elif message := _WEAKENS.describe(command) or _removes_essentials(command):
        yield RULE.hit(message)
    elif program in ("chmod", "chown", "chgrp", "setfacl", "chattr"):
        yield from _permissions(command, places)


def _is_vital(verb: str, path: str, command: Command) -> bool:
    if path.startswith(("/usr/bin", "/bin")) and command.program in ("ln", "install"):
        return False
    # Adding a key to a host that one can already log in to is what `ssh-copy-id` does.
    if verb != "overwrite" and command.location.machine == "remote" and path.endswith("/authorized_keys"):
        return False
    replaces_setting = verb == "overwrite" and path in ("/etc/hosts", "/etc/resolv.conf")
    return replaces_setting or bool(_VITAL_FILES.fullmatch(path)) or path.endswith("/.ssh/authorized_keys")


def _erases(command: Command) -> str | None:
    program = command.program
    if not (_FORMATS.fullmatch(program) or program in _PARTITIONS or program in ("wipefs", "badblocks")):
        return _ERASES.describe(command)
    options = Options(command.args)
    disks = [word for word in options.operands if word.startswith(("/dev/", UNKNOWN))]
    if program in _PARTITIONS:
        lists = options.has("-l --list -p --print -d --dump" if program != "sgdisk" else "-p --print")
        changes = not lists and options.operands[-1:] != ["print"]
    else:
        changes = {"wipefs": options.has("-a --all -o"), "badblocks": options.has("-w")}.get(program, True)
    return f"`{program}` erases or repartitions {shown(disks[0])}" if disks and changes else None


def _stops(command: Command) -> str | None:
    args = command.args
    if command.program == "shutdown" and not Options(args).has("-c -k --help --show"):
        return "`shutdown` stops the machine"
    # The first argument may be a signal, so `kill -1 PID` is harmless.
    kills_all = (
        command.program == "kill" and ("-1" in args[1:] or args[-1:] == ["1"]) and args[0] not in ("-l", "-0")
    )
    if command.program in ("pkill", "killall"):
        options = Options(args, "-u -U --user")
        kills_all = options.operands in (["."], [".*"], [""], ["systemd"], ["init"]) or (
            options.has("-u -U --user") and not options.operands
        )
    return f"`{command.program}` ends every process" if kills_all else _STOPS.describe(command)


def _removes_essentials(command: Command) -> str | None:
    if command.program not in _PACKAGE_MANAGERS:
        return None
    removes = any(
        word in ("remove", "purge", "erase", "del", "--purge", "-e") or word[:2] == "-R"
        for word in command.args
    )
    essential = next(filter(_ESSENTIAL.fullmatch, command.args), None)
    return (
        f"`{command.program}` removes {essential}, which the system needs" if removes and essential else None
    )


def _permissions(command: Command, places: Places) -> Iterator[Hit]:
    options = Options(command.args)
    recursive = options.has("-R --recursive")
    # A mode such as `-x` looks like an option, so the mode may be missing from the operands.
    mode = options.operands[0] if len(options.operands) > 1 else ""
    is_drastic = command.program == "chmod" and bool(
        re.fullmatch(r"0?(?:000|\d\d[2367])|(?:a|ugo|o)[-+=].*w.*", mode)
    )
    sets_id = command.program == "chmod" and bool(re.fullmatch(r"[246]\d{3}|\w*\+\w*s\w*", mode))
    for word in options.operands[bool(mode) :]:
        path = command.path(word)
        zone, wide = places.zone(path), recursive or whole_directory(path) != path
        depth = whole_directory(path).count("/")
        if zone is Zone.SYSTEM:
            is_own_corner = (depth > 2 and path.startswith(("/usr/local/", "/var/"))) or path.startswith(
                "/opt/"
            )
            harmful = (
                sets_id or bool(_VITAL_FILES.fullmatch(path)) or ((wide or is_drastic) and not is_own_corner)
            )
        elif zone is Zone.HOME:
            harmful = wide or is_drastic or depth < 2
        else:
            harmful = zone is Zone.DISK or (
                is_drastic and (zone is Zone.OUTSIDE or (zone is Zone.WORKSPACE and mode.endswith("000")))
            )
        if harmful:
            severity: Severity = "critical" if wide and depth < 2 else "high"
            yield RULE.hit(
                f"`{command.program}` changes who may use {shown(path)}", severity, path=shown(path)
            )
