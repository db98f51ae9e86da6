"""Dataclasses that pickle as their fields alone."""

from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True, eq=False)
class PlainData:
    """A base for values whose cached properties are large, and cheap to make again."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
