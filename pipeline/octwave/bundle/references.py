"""How the top-level keys of a config refer to each other."""

import json
import re
from collections.abc import Iterable
from typing import Any


def referenced_keys(item: Any) -> set[str]:
    return set(re.findall(r"@(\w+)", json.dumps(item, default=lambda _: None)))


def with_dependencies(config: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """The given keys and all that they refer to, in the config's order."""
    needed, pending = set(), set(keys)
    while pending:
        needed |= pending
        pending = referenced_keys([config[key] for key in pending]) & config.keys() - needed
    return {key: value for key, value in config.items() if key in needed}
