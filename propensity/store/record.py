"""The base of the typed JSON documents that a workspace keeps."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class StoredRecord(BaseModel):
    """A stored document, or a part of one. Its fields are the format.

    To add a field, give it a default: records written before it then still open. A key that a record lacks stays
    absent when it is written again, and one that a later release added is kept.
    """

    # Building validators on first use keeps commands that never read a record quick to start.
    model_config = ConfigDict(frozen=True, defer_build=True, extra="allow", populate_by_name=True)

    def to_dict(self) -> dict[str, Any]:
        """As it is stored: plain values, under their stored keys."""
        return self.model_dump(by_alias=True, exclude_unset=True)
