"""zsh's own forms, rewritten as the bash that does the same or more. What is left fails to parse."""

import posixpath
import re

from turnbackd.shell.model import UNKNOWN

# `${f:h}` becomes `${f%` + this + `:h}`, which bash's grammar accepts. So do flags, as in `${=f}`.
MODIFIED = "\ue007"

_MODIFIERS = r"(?::(?:[htreaAPluqQ]|g?s/[^/}\s]*/[^/}\s]*/?))"
_PARAMETER = re.compile(
    rf"\$\{{(?P<flags>[=~^]|\([^()]*\))?(?P<name>\w+)(?P<index>\[[^\]]*\])?(?P<modifiers>{_MODIFIERS}*)\}}"
    rf"|\$(?P<bare_flags>[=~^])?(?P<bare>[A-Za-z_]\w*|\d)(?P<bare_index>\[[-\d,@*]+\])?"
    rf"(?P<bare_modifiers>{_MODIFIERS}*)"
)
_QUOTED = re.compile(r"""\\.|\$'(?:[^'\\]|\\.)*+'|'[^']*+'|"(?:[^"\\]|\\.)*+"|(?<!\S)#[^\n]*""", re.DOTALL)
_LIFTED = "\ue008"
_START = r"(?:^|(?<=[;&|({\n])|(?<=\bdo )|(?<=\bthen )|(?<=\belse ))[ \t]*"
# One pipeline, which is the body of a short loop.
_BODY = r"(?:\{\s(?P<block>(?:[^{}]|\{[^{}]*\})*+)\}|(?!do\b)(?P<line>(?:[^;\n()]|\([^()]*\))++))"
_GROUP = re.compile(r"\((?P<inside>[^()\s]*)\)")
_WORD_WITH_GROUP = re.compile(r"(?<![^\s;&|<>(])[^\s;&|<>()]*+(?:\([^()\s]++\)[^\s;&|<>()]*+)++")
_QUALIFIERS = re.compile(
    r"(?:#q)?(?:[-./@=p*%^,FNDMTnrwxUG]|[oO][nLlamcdN]|[amcL][Mwhmsdkg]?[-+]?\d+|Y\d+|\[[-\d,]+\])+"
)
_SIMPLE_FORMS = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"(>>?)&?!|(>>)\|", r"\1\2"),
        (r"&[!|](?=\s|$)", "&"),
        (r"(?<!\S)=\(", "<("),
        (r"(?<![^\s;&|(])=(?=[A-Za-z_][\w.-]*(?:\s|$))", ""),
        (r"<\d*-\d*>", "[0-9]*"),
        (r"\*\*\*/", "**/"),
        (r"\}\s*always\s*\{", "}; {"),
        (rf"{_START}repeat\s+\S+?(?=[\s;])", " for _ in 1;"),
        (
            rf"{_START}foreach\s+(\w+)\s*\(([^()]*)\)\s*;?((?s:.{{0,1000}}?))\bend\b",
            r" for \1 in \2; do \3 done",
        ),
        (rf"{_START}for\s+(\w+)\s*\(((?:[^()]|\([^()]*\))*+)\)[ \t]*;?", r" for \1 in \2;"),
        (
            rf"{_START}(?:function|\(\))\s*\{{((?:[^{{}}]|\{{[^{{}}]*\}})*+)\}}",
            r" _anonymous() {\1; }; _anonymous",
        ),
    )
]
_SHORT_LOOP = re.compile(rf"(?P<head>\bfor \w+ in [^;\n]*+);[;\s]*+{_BODY}")
_UNENDED_BLOCK = re.compile(r"(?<=[^\s;&}])[ \t]+\}(?=[\s;&|)]|$)")
_EXTENDED_GLOB = re.compile(r"(?i)extended_?glob")


def as_bash(text: str) -> str:
    quoted: list[str] = []

    def lift(found: re.Match[str]) -> str:
        quoted.append(_PARAMETER.sub(_parameter, found[0]) if found[0][0] == '"' else found[0])
        return _LIFTED

    code = _PARAMETER.sub(_parameter, _QUOTED.sub(lift, text.replace(_LIFTED, "")))
    for pattern, replacement in _SIMPLE_FORMS:
        code = pattern.sub(replacement, code)
    code = _WORD_WITH_GROUP.sub(_glob, code)
    # `^x` is all but x, and `*~x` is all except x. Start-up files often turn these on.
    code = re.sub(
        r"(?<=/)\^[^\s;&|/)\ue008]+|(?<=\s)\^[^\s;&|/)\ue008]*\*[^\s;&|/)\ue008]*", f"*{UNKNOWN}", code
    )
    code = re.sub(r"(?<![^\s;&|~])([^\s;&|~*]*+\*[^\s;&|~]*+)~[^\s;&|)\ue008]+", r"\1", code)
    if _EXTENDED_GLOB.search(text):
        code = re.sub(r"(?<=\s)\^[^\s;&|/)\ue008]+", f"*{UNKNOWN}", code)
    code = _SHORT_LOOP.sub(
        lambda loop: f"{loop['head']}; do {(loop['block'] or loop['line'] or ':')}\ndone", code
    )
    code = re.sub(r";\s*;(?= \}; _anonymous)", ";", _UNENDED_BLOCK.sub("; }", code))
    pieces = iter(quoted)
    return re.sub(_LIFTED, lambda _: next(pieces), code)


def modified(value: str, modifiers: str, cwd: str) -> str:
    """Applies modifiers such as `:h:t`."""
    for modifier in re.findall(_MODIFIERS, modifiers):
        match modifier[1:].split("/"):
            case ["h"]:
                value = posixpath.dirname(value.rstrip("/")) or ("/" if value.startswith("/") else ".")
            case ["t"]:
                value = posixpath.basename(value.rstrip("/"))
            case ["r"]:
                value = posixpath.splitext(value)[0].replace("*", UNKNOWN)
            case ["e"]:
                value = posixpath.splitext(value)[1][1:]
            case ["a" | "A" | "P"] if not value.startswith(UNKNOWN):
                value = posixpath.normpath(posixpath.join(cwd, value))
            case ["l" | "u" as case]:
                value = value.lower() if case == "l" else value.upper()
            case [kind, old, new, *_]:
                value = value.replace(old, new, -1 if kind == "gs" else 1)
    return value


def _parameter(found: re.Match[str]) -> str:
    name, flags = found["name"] or found["bare"], found["flags"] or found["bare_flags"] or ""
    modifiers, index = (
        found["modifiers"] or found["bare_modifiers"] or "",
        found["index"] or found["bare_index"],
    )
    if flags in ("=", "(z)"):
        modifiers += "="
    elif flags not in ("", "~", "^", "(@)"):
        modifiers += "?"
    if modifiers:
        return f"${{{name}%{MODIFIED}{modifiers}}}"
    return f"${{{name}[@]}}" if index else f"${{{name}}}" if flags else found[0]


def _glob(found: re.Match[str]) -> str:
    """`(a|b)` becomes braces. Qualifiers only choose among the matches, hidden ones included."""
    word = found[0]
    is_code = re.match(r"[\w\[\]]+\+?=\(|.*\$\(", word) or (word.startswith("(") and word.endswith(")"))
    if is_code or found.string[: found.start()].endswith(("$", "<", ">", "(")):
        return word

    def group(each: re.Match[str]) -> str:
        inside = each["inside"]
        if "|" in inside:
            return "{" + inside.replace("|", ",") + "}"
        if each.end() == len(word) and _QUALIFIERS.fullmatch(inside):
            return "" if inside == "N" or "*" not in word[: each.start()] else UNKNOWN
        return each[0]

    return _GROUP.sub(group, word)
