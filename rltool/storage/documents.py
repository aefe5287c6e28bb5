"""YAML and JSON that anyone may have written: read within bounds, with nothing run or resolved."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from rltool.errors import UsageError

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeLoader
else:
    from yaml import CSafeLoader as SafeLoader

MAX_BYTES = 256 * 1024  # of a file, and of what its aliases expand to
MAX_DEPTH = 50
_LONGEST_INTEGER = 400  # base 60, as in 1:2:3, takes quadratic time
_LONGEST_QUOTE = 100


def read_yaml(file: Path, bare_exponents: bool = True) -> dict[Any, Any]:
    return _mapping(parse_yaml(read_text(file), str(file), bare_exponents), file)


def read_handwritten_yaml(file: Path) -> dict[Any, Any]:
    """A config or a search space, which may be empty, or pasted from a web page."""
    text = read_text(file)
    # YAML would take such a space for part of a name.
    if odd_space := re.search(r"^[^#\"'\n]*\N{NO-BREAK SPACE}", text, re.MULTILINE):
        line = text.count("\n", 0, odd_space.end()) + 1
        raise UsageError(f"{file}, line {line}: replace the no-break space with a plain one.")
    document = parse_yaml(text, str(file))
    if not isinstance(document, dict | None):
        raise UsageError(f"{file} must hold `key: value` lines.")
    return document or {}


def dump_yaml(data: Any) -> str:
    """Text that looks like a number is quoted, so that rltool and Hydra read it back as text."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def read_json(file: Path) -> dict[str, Any]:
    text = read_text(file)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not valid JSON: {error}.") from None
    return _mapping(document, file)


def parse_yaml(text: str, source: str, bare_exponents: bool = True) -> Any:
    """`source` names the text in messages. With `bare_exponents` 3e-4 is a number, as in Hydra."""
    try:
        _check_bounds(text, source)
        return yaml.load(text, _ExponentLoader if bare_exponents else _Loader)
    except UsageError:
        raise
    except yaml.MarkedYAMLError as error:
        raise UsageError(_located(error, text, source)) from None
    except Exception as error:  # PyYAML lets out whatever a conversion such as `!!bool x` raises
        reason = str(error).partition("\n")[0]
        raise UsageError(f"{source} is not valid YAML: {reason}.") from None


def _located(error: yaml.MarkedYAMLError, text: str, source: str) -> str:
    lines = text.rstrip().split("\n")
    mark = error.problem_mark
    # An unclosed bracket or quote is noticed only at the end of the file: point to its opening.
    if mark is None or mark.index >= len(text.rstrip()):
        mark = error.context_mark or mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    problem = "YAML allows spaces here, but no tab" if "\t" in lines[index] else error.problem
    return f"{source}, line {index + 1}: {problem}.\n  {lines[index].strip()[:_LONGEST_QUOTE]}"


class _Loader(SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if (key.tag, key.value) in seen:
                raise _fault(f"the key {key.value} is there twice", key)
            seen.add((key.tag, key.value))
        return super().construct_mapping(node, deep)

    def construct_yaml_int(self, node: yaml.ScalarNode) -> int:
        if len(node.value) > _LONGEST_INTEGER:
            raise _fault("the number is too long", node)
        return super().construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)
# A setting cannot be a date, so 2024-01-31 stays text, as it does on the command line.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


class _ExponentLoader(_Loader):
    pass


class _Dumper(yaml.SafeDumper):
    pass


_EXPONENT = re.compile(r"[-+]?\d[\d_]*(\.[\d_]*)?[eE][-+]?\d+$")
_ExponentLoader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, "-+0123456789")
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, "-+0123456789")


def _fault(problem: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _check_bounds(text: str, source: str) -> None:
    """Measures the document before it is built: libyaml's builder overflows the C stack."""
    if len(text) > MAX_BYTES:
        raise UsageError(f"{source} is larger than the limit of {MAX_BYTES:,} bytes.")
    size = deepest = 0
    opened: list[tuple[str | None, int, int]] = []  # an anchor, and both measures at its start
    anchored: dict[str | None, tuple[int, int]] = {}  # the size and depth that an alias adds
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            size += len(event.value) + 1
            anchored[event.anchor] = len(event.value) + 1, 0
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size, deepest))
            anchored[event.anchor] = MAX_BYTES, 0  # inside itself, it would never end
            size, deepest = size + 1, len(opened)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size_before, deepest_before = opened.pop()
            anchored[anchor] = size - size_before, deepest - len(opened)
            deepest = max(deepest, deepest_before)
        elif isinstance(event, yaml.AliasEvent):
            added, depth = anchored.get(event.anchor, (0, 0))
            size, deepest = size + added, max(deepest, len(opened) + depth)
        if size > MAX_BYTES:
            raise UsageError(
                f"{source} expands to more than {MAX_BYTES:,} bytes. Drop its aliases."
            )
        if deepest > MAX_DEPTH:
            raise UsageError(f"{source} is nested more than {MAX_DEPTH} levels deep.")


def read_text(file: Path) -> str:
    try:
        if not file.is_file():  # opening a pipe would wait for ever
            raise UsageError(f"There is no file {file}.")
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UsageError(f"{file} is larger than the limit of {MAX_BYTES:,} bytes.")
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None


def _mapping(document: Any, file: Path) -> dict[Any, Any]:
    if not isinstance(document, dict):
        raise UsageError(f"{file} must hold names with their values.")
    return document
