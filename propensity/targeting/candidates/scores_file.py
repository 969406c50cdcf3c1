"""The customers in a file of scores that were made earlier, or elsewhere."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from propensity.audience.draws import keep_shuffled
from propensity.audience.people import People
from propensity.engines import sql
from propensity.evaluation.ranking import Floats
from propensity.specs.channels import channel_key
from propensity.specs.errors import InputError, listing
from propensity.specs.source import Source
from propensity.tables import codes
from propensity.tables.memory import MemoryTable
from propensity.tables.table import name_key
from propensity.tables.typed import TypedReader
from propensity.targeting.candidates.base import Part, Rows, distinct_channels
from propensity.targeting.candidates.customer_file import CustomerFile
from propensity.targeting.candidates.customers import CUSTOMER_ROWS, CustomerCandidates, CustomerPart
from propensity.targeting.lineup import Offering
from propensity.targeting.receipts import read_receipt
from propensity.targeting.scores import FURTHER_ROWS, UNSELECTED, PartScores
from propensity.warehouse.logs import day_number
from propensity.warehouse.staging import Needs
from propensity.warehouse.warehouse import Warehouse, product_keys

_OPTIONAL_NUMBERS = ("selected", "inside_cutoff", "uplift", "expected_spend")
_OUR_COLUMNS = ("product", "channel", "probability", *_OPTIONAL_NUMBERS, "left_off", "rank", "reasons")


def _codes_of(offering: Offering) -> set[str]:
    """Scores under a product's code are chances of buying it, so those of lapsing go by name alone."""
    keys = product_keys(offering.name, offering.product) if offering.product.goal == "buy" else []
    return {*keys, *codes.keys_of([offering.name])}


def customer_file(
    warehouse: Warehouse, offerings: Sequence[Offering], table: Source | None, scores: Source | None, ids: Sequence[str]
) -> CustomerFile | None:
    if table:
        return CustomerFile.of_table(warehouse, table, [offering.product for offering in offerings], ids)
    return CustomerFile(warehouse, scores, ids, hidden=_OUR_COLUMNS) if scores else None


class ScoresFile:
    """A file with the id, `product`, `channel` and `probability`."""

    def __init__(self, warehouse: Warehouse, source: Source) -> None:
        self.source, self.header = source, warehouse.sources.header(source)
        self.columns = {name_key(name) for name in self.header}
        stated_ids = warehouse.company.customer_id
        self.ids = stated_ids or [name for name in self.header if name_key(name) not in _OUR_COLUMNS][:2]
        if len(self.ids) != max(len(stated_ids), 1):
            raise InputError(f"{source.label}: say which column is the id, with `customer_id:` in propensity.yaml.")
        self.numbers = ["probability", *(name for name in _OPTIONAL_NUMBERS if name in self.columns)]
        words = ["product", "channel", *(["left_off"] if "left_off" in self.columns else [])]
        self.rows = warehouse.sources.open(source, Needs([*self.ids, *words], others=self.numbers))
        # SQL for each column of words, in the file's rows `r`.
        self.words = {name: f"COALESCE(CAST(r.{self.column(name)} AS VARCHAR), '')" for name in words}
        selects = ", ".join(f"{value} AS {name}" for name, value in self.words.items())
        self.spellings = warehouse.engine.fetch(f"SELECT DISTINCT {selects} FROM {self.rows.relation} AS r")
        if not len(self.spellings):
            raise InputError(f"{source.label}: has a header and no rows. Export it again.")
        self.products = set(codes.code_keys(self.spellings["product"]).to_pylist())

    def column(self, name: str) -> str:
        return self.rows.resolve(name, "a file of scores")[0]

    def has_scores_for(self, offering: Offering) -> bool:
        return bool(self.products & _codes_of(offering))

    def products_outside(self, offerings: Sequence[Offering]) -> list[str]:
        return sorted(map(str, self.products.difference(*map(_codes_of, offerings))))


@dataclass(frozen=True)
class FileTerms:
    """What a worker needs to know to read its part of the scores."""

    source: Source
    channels: list[str | None]
    has_uplifts: list[bool]  # by product
    has_spends: list[bool]
    rule_names: list[str]  # those that `left_off` holds


class ScoresPart(CustomerPart):
    """Some customers of a file of scores."""

    def __init__(self, terms: FileTerms, *customer_part: Any) -> None:
        super().__init__(*customer_part)
        self._terms = terms

    @cached_property
    def _grids(self) -> dict[str, NDArray[Any]]:
        """Each by product, channel and customer."""
        terms, (places, rows) = self._terms, self._files.read("scores", self.number)
        shape = len(terms.has_uplifts), len(terms.channels), len(self.span)
        grids: dict[str, NDArray[Any]] = {"probability": np.full(shape, np.nan), "inside": np.zeros(shape, bool)}
        grids |= {"uplift": np.full(shape, np.nan)} if any(terms.has_uplifts) else {}
        grids |= {"expected_spend": np.full(shape, np.nan)} if any(terms.has_spends) else {}
        if not len(rows):
            return grids
        values, cells = self._checked_values(rows, places), rows["cell"].to_numpy() * np.int64(len(self.span)) + places
        grids["probability"].ravel()[cells] = values["probability"]
        repeats = len(rows) - int(np.count_nonzero(~np.isnan(grids["probability"])))
        order: Any = slice(None)
        if repeats:
            self._refuse_repeats(rows, cells)
            # One address in two spellings is one customer. The last value to be written wins.
            order = np.lexsort((values["probability"], values["rule"] >= 0))
        for name in (*["probability"] * bool(repeats), "inside", "uplift", "expected_spend"):
            if name in grids:
                grids[name].ravel()[cells[order]] = values[name][order]
        if (values["rule"] >= 0).any():
            grids["rule"] = np.full(shape, -1, np.int32)
            grids["rule"].ravel()[cells[order]] = values["rule"][order]
        return grids

    def _checked_values(self, rows: pa.Table, places: Rows) -> dict[str, NDArray[Any]]:
        terms = self._terms
        reader = TypedReader(MemoryTable(terms.source.label, rows), terms.source)
        numbers: dict[str, Floats] = {
            name: reader.numbers(name, rows[name]).to_numpy(zero_copy_only=False)
            for name in ("probability", *_OPTIONAL_NUMBERS)
            if name in rows.column_names
        }
        faulty = ~((numbers["probability"] >= 0) & (numbers["probability"] <= 1))
        if any(terms.has_uplifts):
            needs_uplift = np.repeat(terms.has_uplifts, len(terms.channels))[rows["cell"].to_numpy()]
            faulty |= needs_uplift & ~(np.abs(numbers["uplift"]) <= 1)
        if faulty.any():
            customer = self.keys(places[faulty][:1])[0].as_py()
            raise InputError(
                f'{terms.source.label}: the customer "{customer}" has the probability '
                f"{numbers['probability'][faulty][0]:g}. Each must be from 0 to 1, and each uplift from -1 to 1."
            )
        if any(terms.has_spends):
            needs_spend = np.repeat(terms.has_spends, len(terms.channels))[rows["cell"].to_numpy()]
            spends = numbers["expected_spend"]
            if (faulty := needs_spend & ~(np.isfinite(spends) & (spends >= 0))).any():
                raise InputError(
                    f'{terms.source.label}: the customer "{self.keys(places[faulty][:1])[0].as_py()}" has an '
                    "expected_spend that is empty or negative. A product with `share_of_spend` needs one in every row."
                )
        rule = rows["rule"].to_numpy() if "rule" in rows.column_names else np.broadcast_to(np.int32(-1), len(rows))
        verdicts = [numbers[name] > 0 for name in ("selected", "inside_cutoff") if name in numbers]
        if len(verdicts) == 2:  # someone has unselected a row by hand, or removed the column that says why
            rule = np.where(verdicts[1] & ~verdicts[0] & (rule < 0), terms.rule_names.index(UNSELECTED), rule)
        inside = np.logical_or.reduce(verdicts) if verdicts else np.broadcast_to(True, len(rows))
        return numbers | {"inside": inside, "rule": rule}

    def _refuse_repeats(self, rows: pa.Table, cells: NDArray[np.int64]) -> None:
        spellings = rows["spelling"].to_numpy() if "spelling" in rows.column_names else np.zeros_like(cells)
        if repeats := len(cells) - len(np.unique(np.column_stack([cells, spellings]), axis=0)):
            raise InputError(
                f"{self._terms.source.label}: {'at least ' * (len(self.span) < self._files.rows)}{repeats:,} rows repeat "
                "another's customer, product and channel. Keep one score for each."
            )

    def score(self, product: int) -> PartScores:
        terms, grids = self._terms, self._grids
        marked = {}
        if "rule" in grids:
            marked = {name: grids["rule"][product] == at for at, name in enumerate(terms.rule_names)}
        return replace(
            PartScores.blank(terms.channels, 0, False),
            probabilities=grids["probability"][product],
            uplifts=grids["uplift"][product] if terms.has_uplifts[product] else None,
            inside=grids["inside"][product],
            marked=marked,
            spends=np.fmax.reduce(grids["expected_spend"][product]) if terms.has_spends[product] else None,
        )

    def reasons(self, product: int, rows: Rows, model_channels: NDArray[Any]) -> pa.Array:
        return pa.repeat(pa.scalar("", pa.string()), len(rows))


class ScoredCandidates(CustomerCandidates):
    """The customers of a file of scores, in the order by which ties are broken."""

    def __init__(
        self,
        warehouse: Warehouse,
        offerings: list[Offering],
        file: ScoresFile,
        day: date,
        keep: Sequence[str] = (),
        table: Source | None = None,
    ) -> None:
        """Rules take their columns from a campaign's `table`, if it has one, and else from the file."""
        self.warehouse, self.offerings, self.day, self._file, self._keep = warehouse, offerings, day, file, keep
        self.id_names, self.notes = file.ids, []
        self.customer_file = customer_file(warehouse, offerings, table, file.source, file.ids)
        self.judged_earlier = read_receipt(warehouse.layout, file.source)
        if any(offering.is_uplift for offering in offerings):
            file.rows.find("uplift", "a product with `objective: uplift`")
        if any(offering.product.is_valued_by_spend for offering in offerings):
            file.rows.find("expected_spend", "a product with `share_of_spend`")
        for offering in offerings:
            if offering.is_cutoff_asked and not offering.product.cutoff.counts_rows:
                raise InputError("--recall and --lift need the product's model. With --scores, use --top or --share.")
        self._choose_channels()
        self._find_customers()

    def _choose_channels(self) -> None:
        """Those in which some product is offered and has a score. A score with no channel holds for every channel."""
        company, spellings = self.warehouse.company, self._file.spellings
        in_file = codes.as_text(spellings["channel"]).to_pylist()
        if unused := sorted({name for name in in_file if name and not company.uses_channel(name)}):
            self.notes.append(f"Scores for {listing(unused)} were not used: propensity.yaml has no such channel.")
        possible = distinct_channels(company.channels or sorted(set(in_file), key=str))
        by_code = {code: at for at, offering in enumerate(self.offerings) for code in _codes_of(offering)}
        self._meanings: list[tuple[dict[str, str], int, str | None]] = []  # the file's words, a product and a channel
        for code, words in zip(codes.code_keys(spellings["product"]).to_pylist(), spellings.to_pylist(), strict=True):
            if code not in by_code or words.get("left_off") == FURTHER_ROWS:
                continue
            for channel in possible:
                is_offered = possible == [None] or self.offerings[by_code[code]].is_offered_in(channel)
                if is_offered and channel_key(words["channel"]) in (channel_key(channel), ""):
                    self._meanings.append((words, by_code[code], channel))
        used = {channel for _, _, channel in self._meanings}
        self.channels = [channel for channel in possible if channel in used] or possible

    def _find_customers(self) -> None:
        engine, file, today = self.engine, self._file, day_number(self.day)
        key, name = file.rows.key(file.ids, "the customer id"), file.rows.name
        is_nameless = " OR ".join(sql.among(file.rows.text(part, "the customer id"), codes.NO_ID) for part in file.ids)
        key = f"CASE WHEN NOT ({is_nameless}) THEN {key} END"
        # The ids are made distinct as they are written first, because there is one for every product and channel.
        self._raw_ids = ", ".join(map(file.column, file.ids))
        written = f"SELECT DISTINCT {self._raw_ids} FROM {file.rows.relation}"
        self._spelt = engine.keep("spelt", f"SELECT {self._raw_ids}, {key} AS customer FROM ({written}) AS r")
        named = f"SELECT DISTINCT customer FROM {self._spelt} WHERE customer IS NOT NULL"
        everyone = keep_shuffled(engine, "everyone", f"SELECT customer, {today} AS day FROM ({named}) AS n")
        self._set_people(People(name, everyone, today, file.ids))
        if not self.scratch.rows:
            raise InputError(f"{name}: no row has an id. Export it again.")
        [(spellings, with_id)] = engine.rows(f"SELECT COUNT(*) AS n, COUNT(customer) AS named FROM {self._spelt}")
        self._has_several_spellings = with_id > self.scratch.rows
        if spellings > with_id:
            nameless = engine.count(f"{file.rows.relation} WHERE {key} IS NULL")
            self.notes.append(f"{nameless:,} rows of {name} have no id, and were left out.")

    @cached_property
    def _rule_names(self) -> list[str]:
        spellings = self._file.spellings
        written = spellings["left_off"].to_pylist() if "left_off" in spellings.column_names else []
        return sorted({UNSELECTED, *(name.strip() for name in written)} - {""})

    def _cells(self) -> str:
        """A relation of the cell, and any rule, that each way of writing a product, channel and `left_off` stands for."""
        rows = []
        for words, product, channel in self._meanings:
            rule = words.get("left_off", "").strip()
            cell = product * len(self.channels) + self.channels.index(channel)
            rows.append(words | {"cell": cell, "rule": self._rule_names.index(rule) if rule else -1})
        schema = dict.fromkeys(self._file.words, pa.string()) | {"cell": pa.int32(), "rule": pa.int32()}
        return self.engine.table("cells", pa.Table.from_pylist(rows, pa.schema(schema)))

    def prepare(self, not_for: Mapping[int | None, str]) -> None:
        engine, file, everyone = self.engine, self._file, self.people.relation
        selects = ["position", "c.cell", *(f"r.{file.column(name)} AS {name}" for name in file.numbers)]
        selects += ["c.rule"] if "left_off" in file.words else []
        spelling = ""
        if self._has_several_spellings:
            spelling = f", ROW_NUMBER() OVER (PARTITION BY position ORDER BY {self._raw_ids}) AS spelling"
            selects.append("spelling")
        positions = engine.keep(
            "positions",
            f"SELECT {self._raw_ids}, position{spelling} FROM {self._spelt} AS s JOIN {everyone} AS e ON s.customer = e.customer",
        )
        same_words = " AND ".join(f"c.{name} = {value}" for name, value in file.words.items())
        scores = f"""SELECT {", ".join(selects)} FROM {file.rows.relation} AS r
            JOIN {positions} USING ({self._raw_ids}) JOIN {self._cells()} AS c ON {same_words}"""
        self.scratch.spread(engine, "scores", scores)
        customers = self._with_kept(f"SELECT position, customer FROM {everyone}", list(self._kept_aliases))
        self.scratch.spread(engine, CUSTOMER_ROWS, customers)
        engine.drop(positions, self._spelt)

    def counts_rows(self, product: int) -> bool:
        """A file that says who is inside has been counted already."""
        is_cut = bool(self._file.columns & {"selected", "inside_cutoff"})
        return super().counts_rows(product) and (self.offerings[product].is_cutoff_asked or not is_cut)

    def _part_opener(self) -> Callable[[int], Part]:
        has_uplifts = [offering.is_uplift for offering in self.offerings]
        has_spends = [offering.product.is_valued_by_spend for offering in self.offerings]
        terms = FileTerms(self._file.source, self.channels, has_uplifts, has_spends, self._rule_names)
        return partial(ScoresPart, terms, self.scratch, self.id_names, self._kept_aliases)
