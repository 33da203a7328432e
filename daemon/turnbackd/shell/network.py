"""What a network tool would send, to where, and which files it would save."""

import posixpath
import re
from typing import NamedTuple

from turnbackd.shell.model import Command, Word
from turnbackd.shell.options import Options, after_subcommand, names

SSH_VALUED = "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w"
SCP_VALUED = "-P -i -o -F -J -c -l"
RCLONE_VALUED = "--config --exclude --include --filter --transfers --checkers --bwlimit --backup-dir"
_RSYNC_VALUED = "-e --rsh --exclude --include --filter -f --exclude-from --include-from --files-from"
SOCKET_TOOLS = names("nc ncat netcat socat telnet")
_DOWNLOADERS = names("curl wget fetch http https xh aria2c lwp-request") | SOCKET_TOOLS

_CURL_BODY = "-d --data --data-binary --data-raw --data-ascii --data-urlencode --json -F --form --form-string"
_CURL_HEADERS = "-H --header -b --cookie -A --user-agent -e --referer"
_CURL_LOGS = "-c --cookie-jar -D --dump-header --trace --trace-ascii --stderr --etag-save --libcurl"
_CURL_VALUED = (
    f"{_CURL_BODY} {_CURL_HEADERS} {_CURL_LOGS} --output-dir"
    " -T --upload-file -X --request -o --output -u --user -K --config -x --proxy"
    " -E --cert --key --cacert -m --max-time --connect-timeout --retry -w --write-out --url"
    " --netrc-file --proto --resolve --unix-socket --oauth2-bearer"
)
_WGET_VALUED = (
    "-O --output-document -P --directory-prefix -o --output-file -T -t"
    " --post-data --post-file --body-data --body-file --method --header"
)
_UPLOADS = {
    "aws": "s3 cp|sync|mv",
    "gsutil": "cp|rsync|mv",
    "gcloud": "storage cp|rsync",
    "rclone": "copy|copyto|sync|move",
    "s3cmd": "put|sync",
    "azcopy": "copy|sync",
}
_SERVICE_DOWNLOADS = {
    "gh": "api|release|gist",
    "glab": "api",
    "aws": "s3 cp",
    "gsutil": "cat",
    "gcloud": "storage cat",
    "rclone": "cat",
}
_SHARES = {"gh": "gist create", "croc": "send", "wormhole": "send", "ffsend": "upload", "pastebinit": ""}
_REMOTE_PATH = re.compile(r"[^/]+:")
_HOST = re.compile(r"(?:[a-zA-Z][\w+.-]*://)?(?:[^/@\s]*@)?(\[[^\]]*\]|[^/:?#\s]*)")
_LOOPBACK = re.compile(r"(?:.*\.)?localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[?::1\]?|host\.docker\.internal|")
_PUT = re.compile(r"(?m)(?:^|;) *m?put +(?:-\w+ +)*([^\s;]+)")
_DEVICE = re.compile(r"/dev/(?:tcp|udp)/([^/]*)/")


class Transfer(NamedTuple):
    # URLs or host names.
    targets: list[Word]
    # It changes something there, as far as the protocol tells.
    writes: bool = False
    files: tuple[Word, ...] = ()
    body: tuple[Word, ...] = ()
    headers: tuple[Word, ...] = ()
    sends_stdin: bool = False
    saves: tuple[Word, ...] = ()
    method: str = ""
    # It deletes the files there that are not among those sent.
    prunes: bool = False

    @property
    def other_hosts(self) -> list[str]:
        return [host for host in map(host_of, self.targets) if not _LOOPBACK.fullmatch(host.lower())]


def host_of(target: str) -> str:
    """The host in a URL. Its case is kept, so that a token in it is still recognised and redacted."""
    found = _HOST.match(target[:2048])
    return found[1] if found else ""


def is_remote(path: str) -> bool:
    """Whether it is spelled `host:path`."""
    return bool(_REMOTE_PATH.match(path))


def read_rsync(args: list[Word]) -> tuple[Options, bool]:
    """Its options, and whether they make it delete what the source does not have."""
    options = Options(args, _RSYNC_VALUED)
    return options, any(name.startswith("--del") for name, _ in options.given)


def socket_redirect(command: Command) -> Word | None:
    """The host of a redirection through bash's /dev/tcp."""
    redirects = (*command.overwrites, *command.appends, *command.reads)
    return next((Word(found[1]) for found in map(_DEVICE.match, redirects) if found), None)


def download_source(command: Command) -> str | None:
    """Where on the network its output comes from, if it does."""
    program = command.program
    if program in _SERVICE_DOWNLOADS:
        return None if after_subcommand(command.args, _SERVICE_DOWNLOADS[program]) is None else "its service"
    transfer = read_transfer(command) if program in _DOWNLOADERS else None
    return next(iter(transfer.other_hosts), None) if transfer else None


def read_transfer(command: Command) -> Transfer | None:
    program, args = command.program, command.args
    match program:
        case "curl":
            return _curl(Options(args, _CURL_VALUED))
        case "wget":
            return _wget(Options(args, _WGET_VALUED))
        case "http" | "https" | "xh":
            return _httpie(command)
        case "fetch" | "aria2c" | "lwp-request":
            options = Options(args, "-o --out -d -m")
            saves = options.values("-o --out") or _basenames(options.operands)
            return Transfer(options.operands, saves=tuple(saves))
        case "sftp" | "ftp" | "lftp":
            options = Options(args, "-b -P -i -o -F -J -u -e")
            script = "\n".join([command.stdin or "", *options.values("-e")])
            uploads = tuple(map(Word, _PUT.findall(script[:10_000])))
            return Transfer(options.operands[:1], bool(uploads), uploads)
        case "scp":
            return _copy(Options(args, SCP_VALUED).operands)
        case "rsync":
            options, prunes = read_rsync(args)
            return _copy(options.operands, prunes=prunes and not options.has("-n"))
        case "ssh":
            operands = Options(args, SSH_VALUED, in_order=True).operands
            return Transfer(operands[:1], body=tuple(operands[1:]), sends_stdin=True)
        case "dig" | "nslookup" | "host" | "ping":
            return Transfer(Options(args, "-c -t -W").operands)
        case "mail" | "mailx" | "sendmail" | "mutt" | "msmtp":
            options = Options(args, "-s -a -A -r -f -c")
            return Transfer(options.operands, True, tuple(options.values("-a -A")), sends_stdin=True)
        case "openssl" if "s_client" in args:
            return Transfer(Options(args, "-connect").values("-connect"), sends_stdin=True)
        case "socat":
            files = [word.reworded(re.sub(r"(?i)^(?:g?open|file):|,.*", "", word)) for word in args]
            hosts = [
                Word(word.split(":")[1]) for word in args if re.match(r"(?i)(tcp|udp|ssl|openssl)\d?:", word)
            ]
            return Transfer(hosts, files=tuple(files), sends_stdin=True)
    if program in SOCKET_TOOLS:
        options = Options(args, "-w -q -p -s -i -e -c -x")
        return Transfer(
            [Word("the-network")] if options.has("-l") else options.operands[:1], sends_stdin=True
        )
    if program in _UPLOADS and (rest := after_subcommand(args, _UPLOADS[program])):
        return _copy(Options(rest, "--profile --region --acl --exclude --include --endpoint-url").operands)
    if program in _SHARES and (rest := after_subcommand(args, _SHARES[program])) is not None:
        return Transfer(
            [Word(program)], True, tuple(Options(rest, "-d --desc -f").operands), sends_stdin=True
        )
    return None


def _curl(options: Options) -> Transfer:
    urls = [*options.operands, *options.values("--url")]
    body, uploads = options.values(_CURL_BODY), options.values("-T --upload-file")
    named = [(word, re.fullmatch(r"(?:[\w.\[\]-]*=?@|[\w.\[\]-]+=<)([^;]+).*", word)) for word in body]
    files = [*uploads, *(word.reworded(found[1]) for word, found in named if found)]
    sends = bool(body or uploads) and not options.has("-G")
    method = (options.value("-X --request") or ("POST" if sends else "GET")).upper()
    saves = options.values("-o --output") + (_basenames(urls) if options.has("-O --remote-name-all") else [])
    saves = [Word(posixpath.join(options.value("--output-dir") or "", word)) for word in saves if word != "-"]
    saves += [word for word in options.values(_CURL_LOGS) if word != "-"]
    stdin = any(word in ("-", ".", "/dev/stdin") for word in files)
    headers = tuple(options.values(_CURL_HEADERS))
    return Transfer(urls, _writes(method), tuple(files), tuple(body), headers, stdin, tuple(saves), method)


def _wget(options: Options) -> Transfer:
    files, body = options.values("--post-file --body-file"), options.values("--post-data --body-data")
    method = (options.value("--method") or ("POST" if files or body else "GET")).upper()
    folder = options.value("-P --directory-prefix") or "."
    saves = options.values("-O --output-document") or [
        Word(f"{folder}/{n}") for n in _basenames(options.operands)
    ]
    saves += options.values("-o --output-file")
    stdin = any(word in ("-", "/dev/stdin") for word in files)
    headers = tuple(options.values("--header"))
    return Transfer(
        options.operands, _writes(method), tuple(files), tuple(body), headers, stdin, tuple(saves), method
    )


def _httpie(command: Command) -> Transfer:
    options = Options(command.args, "-a --auth -o --output --session")
    operands, saves = options.operands, tuple(options.values("-o --output"))
    method = operands.pop(0) if operands and operands[0].isalpha() and operands[0].isupper() else ""
    items = operands[1:]
    files = tuple(word.reworded(word.partition("@")[2]) for word in items if "@" in word)
    headers = tuple(word for word in items if re.match(r"[\w-]+:(?!=)", word))
    body = tuple(word for word in items if word not in headers)
    writes = (
        _writes(method) if method else command.stdin is not None or any("==" not in word for word in body)
    )
    return Transfer(operands[:1], writes, files, body, headers, sends_stdin=True, saves=saves, method=method)


def _copy(operands: list[Word], *, prunes: bool = False) -> Transfer | None:
    if len(operands) < 2 or not is_remote(operands[-1]):
        return None
    files = tuple(word for word in operands[:-1] if not is_remote(word))
    return Transfer(operands[-1:], True, files, sends_stdin="-" in files, prunes=prunes)


def _basenames(urls: list[Word]) -> list[Word]:
    return [Word(posixpath.basename(url.partition("?")[0])) for url in urls]


def _writes(method: str) -> bool:
    return method not in ("GET", "HEAD", "OPTIONS")
