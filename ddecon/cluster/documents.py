"""YAML files that people write, checked against a model, and those that ship with ddecon."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any, ClassVar, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from ddecon.errors import InputError
from ddecon.io.text import read_text


class Section(BaseModel):
    """A mapping in a file, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                close = get_close_matches(str(key).lower(), cls.model_fields, 1)
                hint = f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(cls.model_fields)}."
                raise ValueError(f"Unknown key {key!r}. {hint}")
        return data

    @classmethod
    def checked(cls, data: Any, source: str, context: Any = None) -> Self:
        """The section that `data` describes, or an `InputError` that names each faulty key."""
        try:
            return cls.model_validate(data, context=context)
        except ValidationError as error:
            raise InputError("\n".join(f"{source}: {_fault(fault)}" for fault in error.errors())) from None


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    """Leaves scalars as text. YAML's own types would make `007` 7, `no` False and `4:00:00` 14400."""

    yaml_implicit_resolvers: ClassVar[dict[str, list[Any]]] = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(None, None, f"the key {key.value!r} is given twice", key.start_mark)
        return super().construct_mapping(node, deep)


def read_mapping(path: str) -> dict[str, Any]:
    """The keys and values of a YAML file."""
    try:
        # Text that is pasted from a web page has no-break spaces.
        data = yaml.load(read_text(path).replace("\xa0", " "), _Loader)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path}, line {error.problem_mark.line + 1}: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not a YAML file: {str(error).splitlines()[0]}.") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} must hold lines of the form `key: value`.")
    return data


def shipped(name: str) -> Path:
    """A file of configs/ or deploy/. A wheel has them inside the package, and a checkout beside it."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).exists() else package.parent / name


def _fault(error: Any) -> str:
    where = ".".join(str(part) for part in error["loc"])
    if error["type"] == "missing":
        return f"The key {where!r} is missing."
    if error["type"] == "value_error":
        return f"{where}: {error['ctx']['error']}" if where else str(error["ctx"]["error"])
    wanted = "Input should be keys and values" if error["type"] == "model_type" else error["msg"]
    return f"{where}: {wanted.replace('Input', 'The value')}, not {error['input']!r}."
