"""When two names mean the same channel."""

import re
import unicodedata
from typing import NewType

ChannelKey = NewType("ChannelKey", str)


def channel_key(name: str | None) -> ChannelKey:
    """`E-Mail`, `e_mail` and `email` have one key. A missing name has the empty one."""
    return ChannelKey(re.sub(r"[\s._-]", "", unicodedata.normalize("NFC", name or "")).lower())
