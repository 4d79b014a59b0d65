"""Reading a YAML file strictly, and reporting its mistakes by line."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from parcelflow.model.errors import ConfigError

M = TypeVar("M", bound=BaseModel)
Location = Sequence[str | int]

MAX_BYTES = 1_000_000
MAX_VALUES = 50_000
MAX_DEPTH = 32

_HINTS = {
    "\\t": "indent with spaces",
    "alias": "put a value that starts with * in quotes",
    "": "check the indentation, quotes and brackets",
}
_HIDDEN = "[\u00a0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]"
_HIDDEN_IN_SYNTAX = re.compile(rf"(?:^ *|[-:,\[{{] *)({_HIDDEN})|({_HIDDEN}) *$")
"""Where YAML would need an ordinary space. Within a value, as in 5 TB, such a character does no harm."""

_TAG = "tag:yaml.org,2002:"
_MESSAGES = {
    "missing": "this key is required",
    "string_type": "expected text; put the value in quotes",
    "string_too_short": "may not be empty",
    "model_type": "expected keys and values",
    "dict_type": "expected keys and values",
    "tuple_type": "expected a list",
    "bool_parsing": "expected true or false",
}


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        yaml = YAML(typ="safe", pure=True)
        try:
            self._text = self._read()
            self._root: Node | None = yaml.compose(self._text)
            if not isinstance(self._root, MappingNode):
                raise ConfigError(
                    self._hidden_character(range(self._text.count("\n") + 1))
                    or f"{path}:1: expected keys and values, such as `key: value`"
                )
            self._values = 0
            self._check(self._root, ())
            self.data: dict[str, Any] = yaml.constructor.construct_document(self._root)
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            problem = ", ".join(filter(None, (error.context, error.problem)))
            hint = next(hint for clue, hint in _HINTS.items() if clue in problem)
            if hidden := self._hidden_character(range(mark.line + 1)):
                raise ConfigError(hidden) from None
            raise ConfigError(f"{path}:{mark.line + 1}: not valid YAML: {problem}; {hint}") from None
        except YAMLError as error:
            raise ConfigError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
        except RecursionError:
            raise ConfigError(f"{path}: nested more than {MAX_DEPTH} deep") from None

    def parse(self, model: type[M], context: object = None) -> M:
        try:
            return model.model_validate(self.data, context=context)
        except ValidationError as error:
            lines = [self.describe(problem["loc"], _explain(problem)) for problem in error.errors()]
            raise ConfigError("\n".join(dict.fromkeys(lines))) from None

    def describe(self, location: Location, message: str) -> str:
        """Put the file, line and key in front of `message`."""
        node, line = self._root, 0
        for part in location:
            if isinstance(node, MappingNode):
                for key, value in node.value:
                    if key.value == str(part):
                        node, line = value, key.start_mark.line
                        break
            elif isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
        return self._at(line, location, message)

    def _at(self, line: int, location: Location, message: str) -> str:
        parts = (part for part in location if part != "[key]")  # pydantic's mark for a mistake in a key
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")
        return f"{self.path}:{line + 1}: " + (f"{key}: {message}" if key else message)

    def _hidden_character(self, numbers: Sequence[int]) -> str | None:
        """Return a message for the last of these lines with a character that is invisible or looks like a space."""
        lines = self._text.split("\n")
        for number in reversed(numbers):
            if number < len(lines) and (match := _HIDDEN_IN_SYNTAX.search(lines[number].partition("#")[0])):
                return self._at(number, (), _name_hidden(match[match.lastindex or 0]))
        return None

    def _read(self) -> str:
        try:
            if self.path.stat().st_size >= MAX_BYTES:
                raise ConfigError(f"{self.path}: a YAML file must be under 1 MB; put LFNs in a list file")
            return self.path.read_text(encoding="utf-8-sig")
        except OSError as error:
            raise ConfigError(f"{self.path}: {error.strerror}") from None
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise ConfigError(f"{self.path}:{line}: not UTF-8 text; save the file as UTF-8") from None

    def _check(self, node: Node, location: tuple[str | int, ...]) -> None:
        """Refuse what YAML would silently turn into something else, and aliases that expand without end."""
        self._values += 1
        if self._values > MAX_VALUES or len(location) > MAX_DEPTH:
            raise ConfigError(f"{self.path}: expands to over {MAX_VALUES:,} values or {MAX_DEPTH} levels")
        if isinstance(node, ScalarNode) and (problem := _scalar_problem(node, is_prose=location == ("description",))):
            raise ConfigError(self._at(node.start_mark.line, location, problem))
        if isinstance(node, SequenceNode):
            for index, item in enumerate(node.value):
                self._check(item, (*location, index))
        if isinstance(node, MappingNode):
            seen: set[str | None] = set()
            for key, value in node.value:
                name = str(key.value) if isinstance(key, ScalarNode) else None
                if problem := _key_problem(name, value, seen):
                    raise ConfigError(self._at(key.start_mark.line, (*location, name or "?"), problem))
                seen.add(name)
                if key.tag != _TAG + "merge":
                    key.tag = _TAG + "str"
                self._check(value, (*location, key.value))


def _key_problem(name: str | None, value: Node, earlier: Collection[str | None]) -> str | None:
    if name is None:
        return "a key must be text"
    if match := re.search(_HIDDEN, name):
        return _name_hidden(match[0])
    if name in earlier:
        return "this key is repeated; keep one"
    return "this key has no value; give one or remove the key" if value.tag == _TAG + "null" else None


def _name_hidden(character: str) -> str:
    name = unicodedata.name(character).lower()
    return f"there is a {name} (U+{ord(character):04X}) here, as in text from a web page; type an ordinary space"


def _scalar_problem(node: ScalarNode, *, is_prose: bool) -> str | None:
    if not (node.style or is_prose) and (match := _HIDDEN_IN_SYNTAX.search(node.value)):
        return _name_hidden(match[match.lastindex or 0])
    if node.tag == _TAG + "timestamp":
        node.tag = _TAG + "str"  # read later, in the file's time zone
    if node.tag == _TAG + "int" and not re.fullmatch(r"[-+]?(0|[1-9][0-9_]{0,30})", node.value):
        return f"{node.value} is ambiguous; put it in quotes if it is text, or write a plain number"
    if node.tag == _TAG + "float" and not re.fullmatch(r"[-+]?[0-9]*\.[0-9]+|[0-9.]+[eE][-+]?[0-9]+", node.value):
        return f"{node.value} is ambiguous; put it in quotes if it is text, or write a plain number"
    if str(node.tag).removeprefix(_TAG) not in ("str", "int", "float", "bool", "null"):
        return "YAML tags are not supported; write a plain value, in quotes if need be"
    return None


def _explain(problem: ErrorDetails) -> str:
    message = problem["msg"].removeprefix("Value error, ").replace("Input should be", "should be")
    return _MESSAGES.get(problem["type"], message)
