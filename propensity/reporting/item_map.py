"""The page of `cf map`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from propensity.affinity.commands.results import ItemMap, MapPoint
from propensity.reporting.charts import BLUE, INK, ORANGE, Chart, chart
from propensity.reporting.pages import write_page
from propensity.store.layout import Layout

# More colours than these cannot be told apart, so the rarer categories share a grey.
COLOURS = [BLUE, ORANGE, "#2a9d55", "#d1344b", "#8e5bc2", "#17b3c7", "#8c5a3c", "#e86fb8", "#b5b31f", "#6b7a99"]
REST, REST_COLOUR = "(other or none)", "#c3c8cf"
MOST_NAMES = 12  # more matches than these would write over each other
# Only the best kind of match counts, so that "12" finds item 12, and not every title of 2012 as well.
SEARCH = [
    {"calculate": "lower(trim(search))", "as": "wanted"},
    {
        "calculate": "datum.wanted === '' ? 1"
        " : lower(datum.id) === datum.wanted || lower(datum.label) === datum.wanted ? 3"
        " : indexof(lower(datum.label), datum.wanted) >= 0 ? 2"
        " : indexof(lower(datum.id), datum.wanted) >= 0 ? 1 : 0",
        "as": "fit",
    },
    {"joinaggregate": [{"op": "max", "field": "fit", "as": "best_fit"}]},
    {"calculate": "datum.fit > 0 && datum.fit === datum.best_fit ? 1 : 0", "as": "is_match"},
    {"joinaggregate": [{"op": "sum", "field": "is_match", "as": "matches"}]},
]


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
    legend = {
        "orient": "bottom",
        "columns": {"expr": "max(2, floor(width / 150))"},
        "labelLimit": 130,
        "symbolStrokeWidth": 0,
    }
    is_lit = {"and": [{"param": "chosen"}, "datum.is_match"]}
    is_pointed_at = {"param": "pointed", "empty": False}
    place = {
        side: {"field": side, "type": "quantitative", "axis": None, "scale": {"zero": False, "padding": 24}}
        for side in "xy"
    }
    dots = {
        "params": [
            {"name": "zoom", "select": "interval", "bind": "scales"},
            {"name": "chosen", "select": {"type": "point", "fields": ["group"]}, "bind": "legend"},
        ],
        "mark": {"type": "circle", "clip": True, "stroke": INK},
        "encoding": {
            **place,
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
            "opacity": {"condition": {"test": is_lit, "value": 0.85}, "value": 0.1},
            "strokeWidth": {"condition": is_pointed_at | {"value": 2}, "value": 0},
        },
    }
    # The pointer belongs to the nearest lit item. Left to the dots, it goes to whichever is drawn on top, even a faded one.
    pointer = {"type": "point", "fields": ["id"], "nearest": True, "on": "pointermove", "clear": "pointerout"}
    # The cell around an item holds it as `datum.datum`, where Vega-Lite's own tooltip does not look for text.
    fields = ("label", "id", *(["category"] if coloured else []), "users")
    tooltip = ", ".join(f"'{name}': (datum.datum || datum).{name}" for name in fields)
    names = {
        "transform": [{"filter": is_lit}],
        "params": [{"name": "pointed", "select": pointer}],
        "mark": {"type": "text", "clip": True, "dy": -13, "limit": 200},
        "encoding": {
            **place,
            "text": {
                "condition": {"test": f"datum.wanted !== '' && datum.matches <= {MOST_NAMES}", "field": "label"},
                "value": "",
            },
            "tooltip": {"value": {"expr": f"{{{tooltip}}}"}},
        },
    }
    search = {"name": "search", "value": "", "bind": {"element": "#search"}}
    return chart(dots, names, height=640) | {"data": {"values": rows}, "transform": SEARCH, "params": [search]}
