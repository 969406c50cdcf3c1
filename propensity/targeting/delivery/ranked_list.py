"""One product's list: its chosen customers, best first, each with their reasons."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from propensity.audience.draws import draw_digits
from propensity.engines.parts import Parts
from propensity.tables import codes
from propensity.targeting.candidates.base import Part, check_column_names
from propensity.targeting.choice.best_channel import best_channels
from propensity.targeting.cutoff import Judge
from propensity.targeting.delivery.scores_table import SCORE_COLUMNS
from propensity.targeting.pipeline import Screened
from propensity.targeting.tally import Tally

LIST_COLUMNS = (*SCORE_COLUMNS, "rank", "reasons")


@dataclass(frozen=True)
class RankedList:
    """A list that is ready to be written."""

    batches: Iterator[pa.Table]
    tally: Tally
    expected_responses: float


def numbered(in_order: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """With each row's rank, before its reasons."""
    first = 1
    for rows in in_order:
        yield rows.add_column(rows.column_names.index("reasons"), "rank", pa.arange(first, first := first + len(rows)))


def _write_part(judge: Judge, files: Parts, part: Part) -> tuple[Sequence[str], Tally, float]:
    """Returns the names of the list's columns, which the file calls c0, c1 and so on."""
    [verdicts] = judge.verdicts(part)
    scores, picks = verdicts.scores, best_channels(verdicts)
    places, at_picks = picks.places, partial(scores.at, channel_rows=picks.channel_rows, places=picks.places)
    ids, kept, probabilities = part.ids.take(places), part.kept(places), at_picks(scores.probabilities)
    [offering] = judge.stops.offerings
    check_column_names([*ids.column_names, *kept], [*LIST_COLUMNS, *offering.extra_columns])
    check_column_names(kept, [name.lower() for name in ids.column_names])
    columns = {
        **dict(zip(ids.column_names, ids.columns, strict=True)),
        "product": pa.repeat(offering.name, len(places)),
        "channel": scores.channel_column(at_picks(scores.channels)),
        "probability": pa.array(probabilities),
        "selected": pa.repeat(True, len(places)),
        **({} if scores.uplifts is None else {"uplift": pa.array(at_picks(scores.uplifts))}),
        **({"expected_spend": pa.array(scores.known_spends[places])} if offering.product.is_valued_by_spend else {}),
        "reasons": part.reasons(0, places, at_picks(scores.model_channels)),
        **kept,
    }
    order = {"gain": at_picks(scores.gains), "tie_key": part.keys(places), "position": part.span.start + places}
    aliased = {f"c{at}": codes.plain(column) for at, column in enumerate(columns.values())}
    files.write("list", part.number, pa.table(order | aliased))
    return list(columns), Tally.of(verdicts), float(np.sum(probabilities))


def ranked_list(screened: Screened) -> RankedList:
    engine = screened.candidates.engine
    files = Parts(engine.folder("list"), 0, 1)
    names, tallies, expected = zip(*screened.candidates.visit(partial(_write_part, screened.judge, files)), strict=True)
    selects = ", ".join(f"c{at}" for at in range(len(names[0])))
    rows = engine.parquet("list", files.written("list"))
    in_order = engine.batches(
        f"SELECT {selects} FROM {rows} ORDER BY gain DESC, {draw_digits('tie_key', 'tie')}, position"
    )
    batches = numbered(batch.rename_columns(names[0]) for batch in in_order)
    return RankedList(batches, sum(tallies, Tally()), sum(expected))
