"""What a campaign needs to know of its customers besides their scores: addresses, households and columns to send."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa

from propensity.audience.conditions import rule_inputs
from propensity.engines import sql
from propensity.engines.base import Engine
from propensity.engines.expressions import Expression
from propensity.specs.campaign import Campaign, Export
from propensity.specs.channels import channel_key
from propensity.specs.errors import InputError, suggestion
from propensity.tables.export import export
from propensity.tables.table import name_key
from propensity.targeting.candidates.base import Candidates

# Has `customer`, and a column for each that `keep` and `export` need, for those who are sent something.
DETAILS = "ledger/details.parquet"
_PREFIX = "column:"  # so that one of theirs may be called `customer` too
LIST_COLUMNS = ("product", "channel", "probability", "expected_value", "rank", "reasons")
EXTRA_COLUMNS = ("uplift", "expected_spend")  # only where a product has them
UNNAMED = "all"  # what `export` calls a channel with no name

# What channels are called, and what the columns with their addresses are. A whole name must fit: `has_phone` is no address.
_QUALIFIER = "(customer|contact|primary|home|work|hashed)?"
_EMAIL = re.compile(f"{_QUALIFIER}e?mail(address|addr)?")
_PHONE = re.compile(f"{_QUALIFIER}((mobile|cell|tele)?phone|mobile|cell|tel|msisdn)(number|num|no|e164)?")
_TOKEN = re.compile("(push|device)token")
_HASH = re.compile(r"(?i)(?:sha256|md5)\((.*)\)")
_ADDRESS_COLUMNS = {"email|newsletter": _EMAIL, "sms|mms|call|phone|whatsapp|viber": _PHONE, "push": _TOKEN}


def detail_name(stored: str) -> str:
    return stored.removeprefix(_PREFIX)


def column_or_rule(text: str, where: str) -> Expression:
    """A column's name needs no quotes here, even with spaces in it."""
    try:
        return Expression(text, where)
    except InputError:
        if not re.fullmatch(r"[\w ]+", text):
            raise
        return Expression(sql.quote(text), where)


def export_for(spec: Campaign, channel: str | None) -> Export | None:
    by_key = {channel_key(name): sender for name, sender in spec.export.items()}
    return by_key.get(channel_key(channel or UNNAMED))


def check_exports(spec: Campaign, channels: Sequence[str | None], where: str) -> None:
    names = [channel or UNNAMED for channel in channels]
    for name in spec.export:
        if channel_key(name) not in map(channel_key, names):
            raise InputError(
                f'{where}: `export:` names "{name}", which is not a channel of this campaign. {suggestion(name, names)}'
            )


def address_rule(spec: Campaign, channel: str | None, ids: Sequence[str], where: str) -> Expression | None:
    """Where the channel's messages go. None if its file does not say, or if they go to the id, which is nobody else's."""
    sender = export_for(spec, channel)
    setting = f"{where}: {'export' if sender else 'keep'}"
    if sender and sender.address:
        text: str | None = sender.columns.get(sender.address, sender.address)
    else:
        text = _likely_address(sender.columns if sender else {}, spec.keep, channel, setting)
    if text is None:
        return None
    rule = column_or_rule(text, setting)
    if hashed := _HASH.fullmatch(text):  # hashes are equal where their texts are, and those cost less to compare
        with suppress(InputError):
            rule = Expression(hashed[1], setting)
    return None if [*map(name_key, rule.columns)] == [*map(name_key, ids)] else rule


def _likely_address(exported: dict[str, str], keep: Sequence[str], channel: str | None, setting: str) -> str | None:
    """The first column that is named as the channel's addresses are; or else the only one that could be an address."""
    texts = exported or {name: sql.quote(name) for name in keep}
    columns = {heading: column_or_rule(text, setting).columns for heading, text in texts.items()}
    about_customers = [heading for heading, names in columns.items() if names and not any(map(_is_ours, names))]

    def named_like(patterns: Collection[re.Pattern[str]]) -> list[str]:
        def fits(name: str) -> bool:
            return any(pattern.fullmatch(channel_key(name)) for pattern in patterns)

        named = dict.fromkeys(name for names in columns.values() for name in names)
        by_heading = [texts[heading] for heading in about_customers if fits(heading)]
        return by_heading or [sql.quote(name) for name in named if fits(name)]

    for channel_names, pattern in _ADDRESS_COLUMNS.items():
        if re.search(channel_names, channel_key(channel)) and (fitting := named_like([pattern])):
            return fitting[0]
    if len(exported) == len(about_customers) == 1:
        return texts[about_customers[0]]
    # `keep` adds the same columns in every channel, so an address there may be for another.
    fitting = named_like(_ADDRESS_COLUMNS.values()) if exported or channel is None else []
    return fitting[0] if len(fitting) == 1 else None


def _is_ours(column: str) -> bool:
    return name_key(column) in (*LIST_COLUMNS, *EXTRA_COLUMNS)


def address_key(text: str) -> str:
    """SQL for the form in which addresses are equal: an e-mail's case and a phone's punctuation do not count."""
    digits = text
    for mark in "+ -().":
        digits = f"REPLACE({digits}, '{mark}', '')"
    return f"CASE WHEN {text} LIKE '%@%' THEN LOWER({text}) ELSE NULLIF({digits}, '') END"


def _sent_columns(spec: Campaign, where: str) -> Iterator[tuple[str, str]]:
    """Each column that a file to send needs, and the setting that names it."""
    yield from ((name, f"{where}: keep") for name in spec.keep)
    for channel, sender in spec.export.items():
        for text in sender.columns.values():
            setting = f"{where}: export.{channel}"
            names = column_or_rule(text, setting).columns
            yield from ((name, setting) for name in names if not _is_ours(name))


@dataclass(frozen=True)
class Details:
    """Those columns for every customer, read once, as they are written."""

    engine: Engine
    relation: str  # of `customer` and the aliases
    ids: Sequence[str]
    aliases: dict[str, str]  # by a column's `name_key`
    sent: list[str]  # the columns that the files to send need

    @classmethod
    def look_up(cls, candidates: Candidates, spec: Campaign, where: str) -> Self:
        warehouse, people = candidates.warehouse, candidates.people
        engine = warehouse.engine
        sent = list(_sent_columns(spec, where))
        rules = [address_rule(spec, channel, people.ids, where) for channel in candidates.channels]
        rules.append(column_or_rule(spec.one_per, f"{where}: one_per") if spec.one_per else None)
        wanted: dict[str, tuple[str, str]] = {}
        for name, setting in [*sent, *((name, rule.where) for rule in rules if rule for name in rule.columns)]:
            if name_key(name) not in map(name_key, people.ids):
                wanted.setdefault(name_key(name), (name, setting))
        if not wanted:
            return cls(engine, people.relation, people.ids, {}, [])

        names = [name for name, _ in wanted.values()]
        columns = [Expression(sql.quote(name), setting) for name, setting in wanted.values()]
        sources = warehouse.shared_feature_sources
        if len(candidates.offerings) == 1 and not (offering := candidates.offerings[0]).product.table:
            sources = sources | warehouse.product_feature_sources(offering.name, offering.product)
        aliases = {key: f"detail{at}" for at, key in enumerate(wanted)}
        with rule_inputs(warehouse, people.spine, columns, sources, people.file, names) as inputs:
            selects = ", ".join(f"{inputs.readings[0][name][0]} AS {aliases[name_key(name)]}" for name in names)
            relation = engine.keep("details", f"SELECT customer, {selects} FROM {inputs.relation}")
        if people.file and engine.count(relation) > engine.count(people.relation):
            # Of a customer's rows that disagree, always the same one, and the fullest.
            order = ", ".join(f"{alias} NULLS LAST" for alias in aliases.values())
            numbered = f"SELECT *, ROW_NUMBER() OVER (PARTITION BY customer ORDER BY {order}) AS nth FROM {relation}"
            relation = engine.keep("details", f"SELECT * FROM ({numbered}) AS d WHERE nth = 1")
        sent_keys = {name_key(name) for name, _ in sent}
        return cls(engine, relation, people.ids, aliases, [name for name in names if name_key(name) in sent_keys])

    def value(self, rule: Expression) -> str:
        """SQL for the rule as text, on a row of `relation`. It is null where all its columns are blank."""
        schema, ids = self.engine.schema(self.relation), [*map(name_key, self.ids)]

        def resolve(name: str) -> tuple[str, pa.DataType]:
            if name_key(name) in ids:
                return sql.key_part("customer", ids.index(name_key(name)), len(ids)), pa.string()
            return self.aliases[name_key(name)], schema.field(self.aliases[name_key(name)]).type

        if not rule.columns:
            raise InputError(f"{rule.where} names no column. Write the customers' column without quotes round it.")
        if rule.is_column:
            return f"NULLIF(TRIM(CAST({resolve(rule.columns[0])[0]} AS VARCHAR)), '')"
        has_any = " OR ".join(f"TRIM(CAST({resolve(name)[0]} AS VARCHAR)) <> ''" for name in rule.columns)
        return f"CASE WHEN {has_any} THEN NULLIF(TRIM(CAST({rule.sql(resolve)} AS VARCHAR)), '') END"

    def write(self, folder: Path, offers: str) -> None:
        """For the customers in `offers`, less the controls, whose addresses nobody needs."""
        if self.sent:
            selects = ", ".join(f"d.{self.aliases[name_key(name)]}" for name in self.sent)
            batches = self.engine.batches(
                f"""SELECT d.customer, {selects} FROM {self.relation} AS d
                SEMI JOIN {offers} AS o ON d.customer = o.customer AND o.arm <> 'control' ORDER BY d.customer"""
            )
            names = ["customer", *(_PREFIX + name for name in self.sent)]
            export((batch.rename_columns(names) for batch in batches), folder / DETAILS)
