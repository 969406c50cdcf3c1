"""`cf map`: a page on which items that the same users choose lie together."""

from pathlib import Path

import numpy as np

from propensity.affinity.commands.attributes import LIST_MARK
from propensity.affinity.commands.projection import FEWEST_ITEMS, project
from propensity.affinity.commands.request import Request, check_top
from propensity.affinity.commands.results import ItemMap, MapPoint
from propensity.specs.errors import InputError
from propensity.store.layout import Layout
from propensity.store.outputs import guard


def lay_out(request: Request, category: str | None, label: str | None, top: int, out: Path) -> ItemMap:
    """`out` is only checked, so that a wrong name is reported before the fit."""
    check_top(top, FEWEST_ITEMS)
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise InputError(f"{out}: the map is a web page. Name a file that ends with .html.")
    guard(Layout(Path.cwd()), out, request.inputs)
    ids = request.data.ids["item"]
    categories = request.data.texts("item", category, "--category") if category else [None] * len(ids)
    labels = request.data.texts("item", label, "--label") if label else [None] * len(ids)
    name = request.names(["svdpp"], ["als"])[0]
    method = request.fitted(name)
    items = method.catalogue()[:top]
    if len(items) < FEWEST_ITEMS:
        raise InputError(f"{request.train}: a map needs {FEWEST_ITEMS} items, and this has {len(items)}. Check --item.")
    request.progress(f"laying out {len(items):,} items")
    owners = np.bincount(method.owned.indices, minlength=len(ids))
    points = [
        MapPoint(
            id=ids[item].as_py(),
            label=labels[item] or ids[item].as_py(),
            category=(categories[item] or "").split(LIST_MARK)[0].strip(),
            users=int(owners[item]),
            x=round(float(x), 3),
            y=round(float(y), 3),
        )
        for item, (x, y) in zip(items, project(method, items), strict=True)
    ]
    return ItemMap(points, name, len(method.catalogue()), category, request.notes)
