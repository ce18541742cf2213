"""Typed, validated, immutable settings: the base of every plugin, recipe and protocol."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from bench.errors import InputError, unknown

_FRACTION = re.compile(r"(-?\d+\.?\d*)\s*/\s*(0*[1-9]\d*)")


def read_toml(file: Path, what: str) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeError as error:
        raise InputError(f"Cannot read the {what} {file}: save it as UTF-8.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the {what} {file}: {error}") from error


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _read_typed_text(cls, value: Any, info: ValidationInfo) -> Any:
        """Read what pydantic does not: fractions, `none`, and choices in any letter case."""
        if not isinstance(value, str):
            return value
        annotation = cls.model_fields[str(info.field_name)].annotation
        types = (annotation, *get_args(annotation))
        # Where a list of names is allowed too, `none` is the defense of that name.
        if type(None) in types and list[str] not in types and value.lower() == "none":
            return None
        if get_origin(annotation) is Literal:
            return next((choice for choice in types[1:] if str(choice).lower() == value.lower()), value)
        if get_origin(annotation) is tuple:
            return (value,)
        if str not in types and (fraction := _FRACTION.fullmatch(value)):
            return float(fraction[1]) / float(fraction[2])
        return value

    @classmethod
    def read(cls, values: Mapping[str, Any], *, owner: str) -> Self:
        """Validate what a user gave; the first fault becomes a one-line error."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key = ".".join(part for part in fault["loc"] if isinstance(part, str))
        if fault["type"] == "extra_forbidden":
            raise unknown(f"{owner} parameter", key, cls._keys())
        if fault["type"] == "missing":
            raise InputError(f"{owner} needs a value for {key}.")
        reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise InputError(f"{owner}: {key}={str(fault['input'])[:200]}: {reason}." if key else f"{owner}: {reason}.")

    @classmethod
    def _keys(cls) -> list[str]:
        keys = list(cls.model_fields)
        for key, field in cls.model_fields.items():
            if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
                keys += [f"{key}.{inner}" for inner in field.annotation._keys()]
        return keys

    def but(self, **changes: Any) -> Self:
        """A validated copy with some values changed."""
        return type(self)(**(self.model_dump() | changes))
