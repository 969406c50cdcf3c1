"""Which channels the words in an opt-out source stop. A word that is not understood stops them all."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from propensity.consent.known import company_logs, product_specs
from propensity.specs.channels import ChannelKey, channel_key
from propensity.specs.data import Contacts, OptOuts
from propensity.specs.errors import InputError, listing
from propensity.specs.loading import inline
from propensity.warehouse.warehouse import Warehouse

_EVERY_CHANNEL = ("", "all", "any", "allchannels", "everything")
_NO_CHANNEL = "none"
_MOST_WORDS_SHOWN = 8


@dataclass(frozen=True)
class Meaning:
    """What one cell of the channel column stops."""

    channels: frozenset[ChannelKey]
    is_every_channel: bool
    unknown_words: list[str]

    def stops(self, channel: str | None) -> bool:
        if self.is_every_channel or self.unknown_words:
            return True
        key = channel_key(channel)
        # A channel with no name could be any of them.
        return key in self.channels if key else bool(self.channels)


class KnownChannels:
    """The channels of the company, its products and its contact logs. The logs are read only if they are needed."""

    def __init__(self, warehouse: Warehouse, offered: Collection[str | None]) -> None:
        self._warehouse = warehouse
        names = [*offered, *warehouse.company.channels]
        for product in product_specs(warehouse):
            names += product.channels
        self._keys = set(map(channel_key, names))
        self._has_read_logs = False

    def has(self, name: str) -> bool:
        if channel_key(name) not in self._keys and not self._has_read_logs:
            self._has_read_logs = True
            for spec in company_logs(self._warehouse):
                if isinstance(spec, Contacts) and spec.channel:
                    with suppress(InputError):  # without the log, more words are unknown and more is stopped
                        self._keys.update(map(channel_key, self._warehouse.log(spec).spellings("channel")))
        return channel_key(name) in self._keys


def read_cell(cell: str, source: OptOuts, is_channel: Callable[[str], bool]) -> Meaning:
    mapped = {channel_key(word): names for word, names in source.channels.items()}
    words = [word.strip() for word in re.split(r"[,;/|+&\n]", cell) if word.strip()] or [""]
    # A channel may have one of those marks in its own name.
    if len(words) > 1 and (channel_key(cell) in mapped or is_channel(cell)):
        words = [cell]
    channels: set[ChannelKey] = set()
    unknown_words = []
    is_every_channel = False
    for word in words:
        for name in mapped.get(channel_key(word), [word]):
            if channel_key(name) in _EVERY_CHANNEL:
                is_every_channel = True
            elif channel_key(name) == _NO_CHANNEL and channel_key(word) in mapped:
                continue
            elif is_channel(name):
                channels.add(channel_key(name))
            else:
                unknown_words.append(word)
    return Meaning(frozenset(channels), is_every_channel, unknown_words)


def unknown_words_note(source: OptOuts, rows_by_word: Mapping[str, int], offered: Collection[str | None]) -> str:
    words = sorted(rows_by_word, key=lambda word: (-rows_by_word[word], word))
    mapped = {word: names[0] if len(names) == 1 else names for word, names in source.channels.items()}
    unknown = set(map(channel_key, words))
    line = {word: names for word, names in mapped.items() if channel_key(word) not in unknown}
    line |= dict.fromkeys(words[:_MOST_WORDS_SHOWN], "CHANNEL")
    named = [name for name in offered if name]
    example = f", such as {named[0]}," if named else ","
    return (
        f"{source.label}: no known channel is meant by {listing(words, _MOST_WORDS_SHOWN)}, so those opt-outs stop "
        f"every channel. To narrow them, put this line beside `channel:`, where CHANNEL is one of your channels{example} "
        f"or none to stop nothing:\n  channels: {inline(line)}"
    )
