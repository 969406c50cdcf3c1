"""The page of `cf map`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from propensity.affinity.commands.results import ItemMap, MapPoint
from propensity.reporting.charts import BLUE, ORANGE, Chart, chart
from propensity.reporting.pages import write_page
from propensity.store.layout import Layout

# More colours than these cannot be told apart, so the rarer categories share a grey.
COLOURS = [BLUE, ORANGE, "#2a9d55", "#d1344b", "#8e5bc2", "#17b3c7", "#8c5a3c", "#e86fb8", "#b5b31f", "#22304a"]
REST, REST_COLOUR = "(other or none)", "#c3c8cf"


def write_item_map(path: Path, items: ItemMap) -> None:
    charts = {"map": _scatter(items.points, coloured=items.category_column is not None)}
    values = {
        "shown": len(items.points),
        "catalogue": items.catalogue_size,
        "method": items.method,
        "category": items.category_column,
    }
    # There is no workspace to keep the chart library in, and the user's folder is not ours to cache in.
    with TemporaryDirectory() as scratch:
        write_page(Layout(Path(scratch)), path, "item_map.html", charts=charts, **values)


def _scatter(points: list[MapPoint], coloured: bool) -> Chart:
    counted = Counter(point.category for point in points if point.category)
    colours = {name: colour for (name, _), colour in zip(counted.most_common(), COLOURS, strict=False)}
    rows = [asdict(point) | {"group": point.category if point.category in colours else REST} for point in points]
    if any(row["group"] == REST for row in rows):
        colours[REST] = REST_COLOUR if coloured else BLUE
    legend = {"orient": "bottom", "columns": {"expr": "max(2, floor(width / 150))"}, "labelLimit": 130}
    matches_search = "indexof(lower(datum.label + ' ' + datum.id), lower(search)) >= 0"
    layer = {
        "data": {"values": rows},
        "params": [
            {"name": "zoom", "select": "interval", "bind": "scales"},
            {"name": "chosen", "select": {"type": "point", "fields": ["group"]}, "bind": "legend"},
        ],
        "mark": {"type": "circle", "clip": True},
        "encoding": {
            **{
                side: {"field": side, "type": "quantitative", "axis": None, "scale": {"zero": False, "padding": 14}}
                for side in "xy"
            },
            "size": {
                "field": "users",
                "type": "quantitative",
                "legend": None,
                "scale": {"range": [18 if len(points) > 300 else 70, 260]},
            },
            "color": {
                "field": "group",
                "type": "nominal",
                "scale": {"domain": list(colours), "range": list(colours.values())},
                "legend": legend if coloured else None,
            },
            "opacity": {
                "condition": {"test": {"and": [{"param": "chosen"}, matches_search]}, "value": 0.85},
                "value": 0.06,
            },
            "tooltip": [{"field": name} for name in ("label", "id", *(["category"] if coloured else []), "users")],
        },
    }
    return chart(layer, height=640) | {"params": [{"name": "search", "value": "", "bind": {"element": "#search"}}]}
