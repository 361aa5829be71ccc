"""From YAML, `--set` options or keyword arguments to a checked `Config`."""

import copy
import functools
import itertools
import math
import os
import re
import typing
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pydantic import BaseModel, ValidationError

from jaxcount.config.schema import Config, Section, SurveyConfig
from jaxcount.errors import InputError, nearest

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails
    from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

    Node = MappingNode | ScalarNode | SequenceNode

_LARGEST_FILE = 5_000_000  # bytes
_MOST_VALUES = 1_000_000
_FIT_SECTIONS = ("model", "sampler", "scaling", "estimates", "selection", "output")
AnySection = TypeVar("AnySection", bound=Section)


def load_config(path: str | Path, settings: Iterable[str] = ()) -> Config:
    """Read a config file, with `key.path=value` settings on top. Its paths come back absolute."""
    path = Path(path)
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(
                f"{path}: over {_LARGEST_FILE:,} bytes, which is too large for a config. Is it the survey?"
            )
        tree = _parse(path.read_bytes(), str(path), is_config=True)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a YAML config.") from None
    if not isinstance(tree, dict):
        raise InputError(f"{path}: this is not a config. `jaxcount init SURVEY_FILE` prints one to start from.")
    return anchored(validate(Config, with_values(tree, parse_settings(settings)), str(path)), path.parent)


def anchored(config: Config, folder: Path) -> Config:
    """The config with its relative paths taken from this folder."""
    update: dict[str, Section] = {"survey": with_absolute_paths(config.survey, folder)}
    if (mixing := config.model.mixing) is not None and mixing.profiles:
        mixing = mixing.model_copy(update={"profiles": absolute(mixing.profiles, folder)})
        update["model"] = config.model.model_copy(update={"mixing": mixing})
    estimates, biases = config.estimates, dict(config.estimates.bias)
    for name, bias in biases.items():
        if bias.members is not None and bias.members.file:
            members = bias.members.model_copy(update={"file": absolute(bias.members.file, folder)})
            biases[name] = bias.model_copy(update={"members": members})
            update["estimates"] = estimates = estimates.model_copy(update={"bias": biases})
    if isinstance(estimates.domains, str):
        update["estimates"] = estimates.model_copy(update={"domains": absolute(estimates.domains, folder)})
    return config.model_copy(update=update)


def absolute(path: str, folder: Path) -> str:
    return str((folder / os.path.expanduser(path)).resolve())


def with_absolute_paths(survey: SurveyConfig, folder: Path) -> SurveyConfig:
    paths = {name: value for name in ("file", "groups") if isinstance(value := getattr(survey, name), str)}
    return survey.model_copy(update={name: absolute(value, folder) for name, value in paths.items()})


def parse_settings(settings: Iterable[str]) -> dict[str, object]:
    values = {}
    for setting in settings:
        # Messages give settings as the lines of a config, so `key.path: value` is taken too.
        key, equals, value = setting.partition(": " if re.match(r"[\w.]+: ", setting) else "=")
        if not equals or not key.strip():
            raise InputError(f"--set {setting}: write it as key.path=value, such as sampler.seed=2.")
        values[key.strip()] = _parse(value, f"--set {setting}")
    return values


def with_values(tree: dict[str, object], values: Mapping[str, object]) -> dict[str, object]:
    """A copy of the tree with values set at dotted paths."""
    tree = copy.deepcopy(tree)
    for path, value in values.items():
        *parents, last = path.split(".")
        branch = tree
        for name in parents:
            if branch.get(name) is None:
                branch[name] = {}
            if not isinstance(inner := branch[name], dict):
                raise InputError(f"Cannot set {path}: {name} is a single value, with no keys under it.")
            branch = inner
        branch[last] = value
    return tree


def changed(config: Config, values: Mapping[str, object], source: str = "settings") -> Config:
    """The config with values set at dotted paths. A bare name stands for its place in the sections of a fit."""
    paths: dict[str, object] = {}
    for name, value in values.items():
        if name in Config.model_fields and isinstance(value, Mapping):
            paths |= {f"{name}.{key}": item for key, item in value.items()}
        elif "." in name or name in Config.model_fields:
            paths[name] = value
        else:
            homes = {key: home for home in _FIT_SECTIONS for key in type(getattr(config, home)).model_fields}
            if name not in homes:
                meant = f'Did you mean "survey.{name}"?' if name in type(config.survey).model_fields else None
                raise InputError(f'There is no setting "{name}". {meant or nearest(name, homes)}')
            paths[f"{homes[name]}.{name}"] = value
    return validate(Config, with_values(as_tree(config), paths), source)


def as_tree(config: BaseModel, defaults: bool = False) -> dict[str, object]:
    return config.model_dump(mode="python", exclude_unset=not defaults)


def to_yaml(tree: object) -> str:
    import io

    from ruamel.yaml import YAML

    writer = YAML(typ="safe", pure=True)
    writer.default_flow_style = None
    writer.width = 110
    writer.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    writer.dump(tree, text)
    return text.getvalue()


def validate(section: type[AnySection], tree: object, source: str) -> AnySection:
    try:
        return section.model_validate(tree)
    except ValidationError as error:
        # Where a value may take several forms, the deepest complaint is about the form that was meant.
        problem = max(error.errors(), key=lambda problem: (problem["type"] == "extra_forbidden", len(problem["loc"])))
        raise InputError(f"{source}: {_explain(section, problem)}") from None


class _Decimal(float):
    """A number that remembers how it was typed, in case it is a name."""

    as_typed: str


def _parse(text: str | bytes, source: str, is_config: bool = False) -> object:
    from ruamel.yaml import YAML, YAMLError
    from ruamel.yaml.constructor import SafeConstructor

    class Constructor(SafeConstructor):
        def decimal(self, node: "Node") -> _Decimal:
            number = _Decimal(self.construct_yaml_float(node))
            number.as_typed = node.value
            return number

    Constructor.add_constructor("tag:yaml.org,2002:float", Constructor.decimal)
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = Constructor
    try:
        if (root := reader.compose(text)) is None:
            return None
        _require_small(root, source)
        pasted = _take_pasted_lines(root) if is_config else []
        # YAML 1.2: `no` is text, 1e-3 a number, equal keys an error.
        tree = reader.constructor.construct_document(root)
        for path, node in pasted:
            value = reader.constructor.construct_document(node)
            tree = _merged(tree, functools.reduce(lambda inner, key: {key: inner}, reversed(path.split(".")), value))
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        problem = str(getattr(error, "problem", None) or error).splitlines()[0]
        advice = "Save it as UTF-8, indent with spaces, give each key once, and quote text that holds : or #."
        raise InputError(f"{source}{place}: not valid YAML: {problem}. {advice}") from None
    return tree


def _require_small(root: "Node", source: str) -> None:
    """Aliases and merges let a short file stand for an enormous one, so they are counted before they are filled in."""
    sizes: dict[int, float] = {}

    def size(node: "Node") -> float:
        if id(node) not in sizes:
            sizes[id(node)] = math.inf  # for a node that holds itself
            inner = [] if node.id == "scalar" else node.value if node.id == "sequence" else itertools.chain(*node.value)
            sizes[id(node)] = 1 + sum(map(size, inner))
        return sizes[id(node)]

    if size(root) > _MOST_VALUES:
        raise InputError(f"{source}: holds over {_MOST_VALUES:,} values once its aliases are filled in.")


def _take_pasted_lines(root: "Node") -> list[tuple[str, "Node"]]:
    """Messages give settings as `survey.top_code: 30`. Such a line may stand at the top level or inside a section."""

    def is_pasted(key: "Node") -> bool:
        return key.id == "scalar" and "." in key.value and key.value.split(".")[0] in Config.model_fields

    pasted = []
    sections = (
        [node for key, node in root.value if key.value != "grid" and not is_pasted(key)] if root.id == "mapping" else []
    )
    for node in [root, *sections]:
        if node.id == "mapping":
            pasted += [(key.value, value) for key, value in node.value if is_pasted(key)]
            node.value = [(key, value) for key, value in node.value if not is_pasted(key)]
    return pasted


def _merged(old: object, new: object) -> object:
    """Lists and mappings are added to, so that each of several pasted lines has its effect."""
    if isinstance(old, list) and isinstance(new, dict) and all(isinstance(name, str) for name in old):
        old = dict.fromkeys(old)
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return old + [item for item in new if item not in old]
    return new


def _sections_in(annotation: object) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for part in typing.get_args(annotation):
        yield from _sections_in(part)


def _explain(section: type[Section], problem: "ErrorDetails") -> str:
    steps = [str(step) for step in problem["loc"] if "[" not in str(step) and step != "str"]
    place = ".".join(steps)
    if problem["type"] not in ("extra_forbidden", "invalid_key"):
        message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if problem["type"] in ("model_type", "dict_type"):
            message = "should hold keys and values"
        return f"{place}: {message} (found {str(problem['input'])[:60]})."
    homes = {
        key: f"{name}.{key}"
        for name, field in section.model_fields.items()
        for inner in _sections_in(field.annotation)
        for key in inner.model_fields
    }
    for step in steps[:-1]:
        if step in section.model_fields:
            section = next(_sections_in(section.model_fields[step].annotation), section)
    advice = f"Did you mean {homes[steps[-1]]}?" if steps[-1] in homes else nearest(steps[-1], section.model_fields)
    return f'unknown key "{place}". {advice}'
