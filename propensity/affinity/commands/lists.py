"""`cf predict`, `cf recommend` and `cf similar`: tables of scores, under the user's own ids and column names."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import cast, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propensity.affinity.base import Metric
from propensity.affinity.commands.request import Request, check_top
from propensity.affinity.commands.results import Neighbours, Written
from propensity.affinity.commands.training_data import SIDES
from propensity.affinity.interactions import Codes, Floats
from propensity.affinity.kernels import blocks
from propensity.specs.errors import InputError, suggestion
from propensity.store.layout import Layout
from propensity.store.outputs import Output
from propensity.tables.codes import as_text, plain

Ranker = Callable[[Codes, int], tuple[Codes, Floats]]


def predict(request: Request, pairs: Path, out: Path) -> Written:
    names = request.names(["fm"], ["ease"])
    headers = [request.reading.user, request.reading.item, *(names if len(names) > 1 else ["prediction"])]
    output = _output(request, out, headers, pairs)
    rows = request.data.read(pairs, SIDES, ("time",))
    users, items = (request.data.codes(side, rows.ids[side], pairs) for side in SIDES)
    scores = [request.fitted(name, rates=True).score_pairs(users, items, rows.numbers.get("time")) for name in names]
    table = pa.table([*(plain(rows.ids[side]) for side in SIDES), *scores], names=headers)
    return Written(out.absolute(), output.write([table], headers[:2]), names, request.notes)


def recommend(request: Request, for_users: Path | None, top: int, out: Path) -> Written:
    headers = [request.reading.user, request.reading.item, "rank", "score"]
    check_top(top)
    output = _output(request, out, headers, for_users)
    ids = request.data.read(for_users, ("user",)).ids["user"].dictionary if for_users else request.data.ids["user"]
    if not len(ids):
        raise InputError(f'{for_users}: column "{request.reading.user}" is empty. List the users to recommend for.')
    users = request.data.codes("user", ids.dictionary_encode(), for_users)
    names = request.names(["fm"], ["ease"])
    rows = output.write(_ranked(request, ids, users, request.fitted(names[0]).top, top, headers), headers[:2])
    if rows < top * len(ids):
        request.data.notes.append(f"Some users have fewer than {top:,} items left to recommend.")
    return Written(out.absolute(), rows, names, request.notes)


def similar(request: Request, to: list[str], top: int, metric: str, out: Path | None) -> Neighbours:
    headers = [request.reading.item, "similar_item", "rank", "score"]
    check_top(top)
    if metric not in get_args(Metric):
        raise InputError(f'There is no --metric "{metric}". {suggestion(metric, get_args(Metric))}')
    output = _output(request, out, headers) if out else None
    _check_headers(request, headers)
    wanted = pc.unique(as_text(pa.array(map(str, to), pa.string()))).drop_null()
    ids = wanted if len(wanted) else request.data.ids["item"]
    items = request.data.codes("item", ids.dictionary_encode(), "--to")
    names = request.names(["item-knn"], ["item-knn"])
    method = request.fitted(names[0])
    tables = _ranked(request, ids, items, partial(method.similar, metric=cast(Metric, metric)), top, headers)
    if output:
        return Neighbours(output.path.absolute(), output.write(tables, headers[:2]), names, [], request.notes)
    rows = pa.concat_tables(tables).to_pylist()
    return Neighbours(None, len(rows), names, rows, request.notes)


def _ranked(
    request: Request, ids: pa.Array, codes: Codes, best: Ranker, top: int, headers: list[str]
) -> Iterator[pa.Table]:
    item_ids = request.data.ids["item"]
    top = min(top, len(item_ids))
    for block in blocks(len(codes), top):
        request.progress(f"ranking: {block.start:,} of {len(codes):,} done")
        items, scores = best(codes[block], top)
        rows, ranks = np.nonzero(items >= 0)
        columns = [ids[block].take(rows), item_ids.take(items[rows, ranks]), ranks + 1, scores[rows, ranks]]
        yield pa.table(columns, names=headers)


def _check_headers(request: Request, headers: list[str]) -> None:
    if clash := next((name for name in headers if headers.count(name) > 1), None):
        raise InputError(f'{request.train}: the output has a column "{clash}" of its own. Rename the id column.')


def _output(request: Request, out: Path, headers: list[str], *inputs: Path | None) -> Output:
    _check_headers(request, headers)
    return Output(Layout(Path.cwd()), out, *request.inputs, *inputs)
