"""The error that a user can fix, and how it ends a program."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file or a setting cannot be used. The message names the cause and the fix."""


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """End the program with one line, where MONAI would wrap the error in a long traceback."""
    try:
        yield
    except InputError as error:
        raise SystemExit(f"error: {error}") from error
