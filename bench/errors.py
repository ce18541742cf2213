"""The errors that are shown to a user as a line, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The request is wrong. Raised before any training; the command exits with status 2."""


class Misaligned(InputError):
    """A poison is not of the clean set that it is given with."""


class TaskError(RuntimeError):
    """A result cannot be trusted, so the cells that need it fail and the others go on."""


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """An error that offers the nearest of the known names, or else all of them."""
    names = sorted(set(known))
    if near := get_close_matches(name, names, n=1):
        return InputError(f"Unknown {what} {name!r}. Did you mean {near[0]!r}?")
    return InputError(
        f"Unknown {what} {name!r}. Known: {', '.join(names[:40]) or 'none'}{', ...' * (len(names) > 40)}."
    )


def first_line(message: object) -> str:
    return next(iter(str(message).strip().splitlines()), "")


def one_line(error: BaseException) -> str:
    """The first line of an error's message, with its type unless it is one of ours."""
    line = first_line(error)
    return line if isinstance(error, InputError | TaskError) else f"{type(error).__name__}: {line}"


def missing_extra(what: str, extra: str) -> InputError:
    return InputError(f"{what} needs an extra: run pip install '.[{extra}]' in the project's folder.")
