"""A section of the config file, made from the declaration of a command's options."""

import posixpath
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, create_model, model_validator

from ddecon.cluster.documents import Section
from ddecon.options import spec
from ddecon.options.spec import Options, declared


def beside_the_file(path: str, info: ValidationInfo) -> str:
    """A relative path starts from the config file's folder."""
    return path if "://" in path or path.startswith("~") else posixpath.join(info.context or "", path)


def _formula(terms: Any) -> Any:
    return " + ".join(map(str, terms)) if isinstance(terms, list) else terms


Place = Annotated[str, Field(min_length=1), AfterValidator(beside_the_file)]
_FORMS: dict[str | None, Any] = {
    "terms": Annotated[str, BeforeValidator(_formula)],
    "pairs": dict[str, str],
    "names": list[str] | str,
    "file": Annotated[str, Field(min_length=1)],
    "folder": Place,
}


class Step(Section):
    """A key that is left out or empty is `None` here, so that the default is the declaration's."""

    declaration: ClassVar[type[Options]]

    def given(self) -> dict[str, Any]:
        """The options that the section sets, by their names in Python."""
        values = {field.name: getattr(self, field.key, None) for field in declared(self.declaration)}
        return {name: value for name, value in values.items() if value is not None}

    def options(self, **shared: Any) -> Any:
        """The declaration, filled in. It takes those of the file's `shared` values that it declares."""
        names = {field.name for field in declared(self.declaration)}
        return self.declaration(**{name: value for name, value in shared.items() if name in names} | self.given())

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        """Run the checks across options. The declaration then says which values are paths, and not words."""
        files = self.options().files()
        for field in declared(self.declaration):
            if field.name in files:
                object.__setattr__(self, field.key, beside_the_file(files[field.name], info))
        return self


def section(declaration: type[Options]) -> Any:
    """The model of a section whose keys are these options."""
    keys: dict[str, Any] = {field.key: _key(field) for field in declared(declaration) if not field.option.python_only}
    model = create_model(declaration.__name__, __base__=Step, **keys)
    model.declaration = declaration
    return model


def _key(field: spec.Field) -> tuple[Any, Any]:
    kind: Any = Annotated[_FORMS.get(field.option.form, field.scalar), AfterValidator(field.checked)]
    return (kind, ...) if field.required else (kind | None, None)
