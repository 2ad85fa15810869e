"""Parses the YAML of the settings, and turns its errors into one line."""

from collections.abc import Iterable
from typing import Any

import yaml

from stepwatch.errors import UserError

_TEXT, _NULL, _MERGE = (f"tag:yaml.org,2002:{name}" for name in ("str", "null", "merge"))
# PyYAML's words for the commonest mistakes do not say what to do about them.
_REMEDIES = {
    r"character '\t'": "indent with spaces",
    "character '`'": "leave out the backticks",
    "while scanning an alias": "put a value that begins with * in quotes",
    "unknown escape character": "put a value with backslashes in single quotes",
    "unacceptable character": "save the file as UTF-8 text",
}


class Loader(yaml.SafeLoader):
    """Keeps each value as it was typed, and leaves it to the setting to convert it.

    YAML's own guesses would turn `007` into 7, `1.10` into 1.1, `no` into false and `0120` into 80.
    """

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self.buffer = self.buffer.replace("\N{NO-BREAK SPACE}", " ")  # as in an example copied from a web page

    def resolve(self, kind: type[yaml.Node], value: str, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        return _TEXT if kind is yaml.ScalarNode and tag not in (_NULL, _MERGE) else tag

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        _keep_nulls_as_typed(node.value)
        return super().construct_sequence(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML lets a repeated key replace the first without a word, which would lose a whole section."""
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        _keep_nulls_as_typed(key for key, _ in node.value)
        return super().construct_mapping(node, deep)


def _keep_nulls_as_typed(nodes: Iterable[yaml.Node]) -> None:
    """`null` and `~` can leave a setting unset, but as a key or an item of a list they can only be names."""
    for node in nodes:
        if node.tag == _NULL and node.value:
            node.tag = _TEXT


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """`origin` names the file or the variable in an error."""
    try:
        return yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{origin}{line}: not valid YAML: {error.problem}{_remedy(error)}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{origin}: not valid YAML: {str(error).splitlines()[0]}{_remedy(error)}") from None


def _remedy(error: Exception) -> str:
    return next((f"; {remedy}" for words, remedy in _REMEDIES.items() if words in str(error)), "")
