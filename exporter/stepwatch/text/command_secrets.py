"""Finds the secrets among a command's arguments, where only the program tells that an argument is one.

`-p` is a password to `docker login` and a port to `docker run`. A command may be written as for a shell, or as the list
that Python's subprocess module prints.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

Span = tuple[int, int]


class Command(NamedTuple):
    """Where a program takes a secret. The texts are patterns."""

    name: str  # a space stands for the gap between two arguments
    flag: str = ""  # the argument after this one is a secret
    prefix: str = ""  # so is the rest of an argument that begins with this
    position: int = 0  # and the argument at this place among those that are not options, counted from 1
    runs_another: bool = False  # its own arguments end at the first that is not an option


_CURL_USER = r"-[a-zA-Z]{0,8}?[uU]"  # short flags may be joined, as in `-fsSu`
COMMANDS = (
    Command(r"(?:wandb|swanlab|comet) login", flag=r"-k|--key", prefix=r"--key=", position=1),
    Command(r"(?:huggingface-cli|hf auth|hf|modelscope|vault) login", flag=r"--token", prefix=r"--token=", position=1),
    Command(r"ngrok(?: config)? (?:add-)?authtoken", position=1),
    Command(r"(?:docker|podman|buildah|skopeo|nerdctl|oras|registry|az|acr|oc|remote) login", r"-p", r"-p=?"),
    Command(r"twine upload|mongo(?:sh|dump|restore|import|export)?|cqlsh", flag=r"-p", prefix=r"-p=?"),
    Command(r"mysql(?:dump|admin|import|sh)?|mariadb(?:-dump)?|7z[ar]?|(?:un)?rar", prefix=r"-p"),  # alone, it prompts
    Command(r"sshpass", flag=r"-p", prefix=r"-p", runs_another=True),
    Command(r"curl|lftp", rf"{_CURL_USER}|-b|--(?:proxy-)?user|--oauth2-bearer", rf"{_CURL_USER}|--(?:proxy-)?user="),
    Command(r"(?:redis|valkey)-cli", flag=r"-a"),
    Command(r"(?:un)?zip|sqlcmd|ipmitool", flag=r"-P", prefix=r"-P"),
    Command(r"smbclient", flag=r"-U|--user", prefix=r"-U|--user="),
    Command(r"openssl", flag=r"-k", prefix=r"pass:"),
    Command(r"ossutil(?:64)?|obsutil", flag=r"-k", prefix=r"-k="),
    Command(r"mc alias set|mc config host add", position=4),
    Command(
        r"(?:configure|config|conf) (?:set|create|update)|dvc remote modify|git config",
        flag=r"pass|[\w.-]{0,60}(?:secret_access_key|access_key_id|token|password|secret|api[-_]?key)",
    ),
)
# The argument after one of these is the option's value, and has no position.
_OPTIONS_WITH_VALUE = frozenset(("--host", "--base-url", "--cloud-url", "--api"))

# Quotes are escaped where the command is itself within a string. An item may be bytes, or a path such as Path('a').
_LIST_GAP = r"""\\?['"]\)?,\ ?(?:[bf]|\w{0,20}+\()?\\?['"]"""
_LIST_ARGUMENT = re.compile(rf"""(?s){_LIST_GAP}(?P<argument>.*?)(?=\\?['"][,\])]|\Z)""")
# A quote before a space or a bracket closes the text that holds the command.
_SHELL_ARGUMENT = re.compile(
    r"""(?x) [ ]++ (?!&&|[|;])
    (?P<argument> (?: \\?' (?![\s,)\]]) [^']{0,400}+ ' | \\?" (?![\s,)\]]) [^"]{0,400}+ "
                    | (?!;\s|\\['"]) [^\s'"] | ['"](?=\w) )+ )
    """
)
_QUOTED = re.compile(r"""(\\?['"])(?P<inner>.*?)\1""")
_NAMES = "|".join(f"({command.name})" for command in COMMANDS).replace(" ", f"(?:[ ]++|{_LIST_GAP})")
_NAME = re.compile(rf"(?<![\w.-])(?:{_NAMES})(?=[ ]|{_LIST_GAP})")
_VARIABLE = re.compile(r"\$[A-Z_]+|\$?\{[\w.]+\}")  # it was not expanded, which may be the very mistake
_WORD = re.compile(r"[a-z]{1,15}[.,:]?")  # no key looks like this, but prose does: "wandb login failed"


def secret_arguments(text: str) -> Iterator[Span]:
    """Yields their places in order. A command ends at the next one's name at the latest, so nothing is read twice."""
    names = list(_NAME.finditer(text))
    ends = [*(name.end() for name in names[1:]), len(text)]
    for name, end in zip(names, ends, strict=False):
        command = next(command for command, found in zip(COMMANDS, name.groups(), strict=True) if found)
        spans = _secrets(command, text, _arguments(text, name.end(), end))
        yield from (span for span in spans if not _VARIABLE.fullmatch(text, *span))


def _arguments(text: str, start: int, end: int) -> Iterator[Span]:
    pattern = _SHELL_ARGUMENT if text[start] == " " else _LIST_ARGUMENT
    while match := pattern.match(text, start, end):
        yield _unquoted(text, *match.span("argument"))
        start = match.end()


def _secrets(command: Command, text: str, arguments: Iterator[Span]) -> Iterator[Span]:
    previous, position = "", 0
    for start, end in filter(lambda span: span[0] < span[1], arguments):  # an empty one shows an unset variable
        argument = text[start:end]
        if command.flag and re.fullmatch(command.flag, previous):
            yield start, end
            argument = ""  # a secret that looks like a flag is none
        elif command.prefix and (prefix := re.match(f"(?:{command.prefix})(?=.)", argument)):
            yield _unquoted(text, start + prefix.end(), end)
        elif not argument.startswith("-") and previous not in _OPTIONS_WITH_VALUE:
            if command.runs_another:
                return
            position += 1
            if position == command.position and not (position == 1 and _WORD.fullmatch(argument)):
                yield start, end
        previous = argument


def _unquoted(text: str, start: int, end: int) -> Span:
    quoted = _QUOTED.fullmatch(text, start, end)
    return quoted.span("inner") if quoted else (start, end)
