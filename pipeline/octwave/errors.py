"""The error that a user can fix."""

from collections.abc import Sequence


class InputError(ValueError):
    """A file or a setting cannot be used. The message names the cause and the fix."""


def raise_problems(problems: Sequence[str], shown: int = 20) -> None:
    """Report all problems at once, so that one round of fixes is enough."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        rest = [f"and {len(problems) - shown} more"] if len(problems) > shown else []
        raise InputError(f"{len(problems)} problems: " + "; ".join([*problems[:shown], *rest]))
