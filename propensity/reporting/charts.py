"""Vega-Lite specifications. They draw what the summary holds, and work nothing out."""

from typing import Any

Chart = dict[str, Any]

SPLIT_TITLES = {"test": "Test", "oot": "Out of time"}
# Each stands out from both the light and the dark page. Text and axes get their colours from page.css.
BLUE, ORANGE, GREEN, GREY = "#3479c4", "#d06c0a", "#3a8f5c", "#848c97"
INK = "currentColor"
CONFIG = {
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "gridColor": "#eceef1",
        "tickCount": 5,
    },
    "legend": {"orient": "top", "title": None, "labelFontSize": 12},
}


def chart(*layers: Chart, height: int = 240) -> Chart:
    return {"width": "container", "height": height, "layer": list(layers), "config": CONFIG}


def axis(field: str, title: str | None, pattern: str = ".0%", **more: Any) -> Chart:
    return {"field": field, "type": "quantitative", "title": title, "axis": {"format": pattern}, **more}


def records(columns: dict[str, list[Any]], **constants: Any) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) | constants for row in zip(*columns.values(), strict=True)]


def lines(rows: list[dict[str, Any]], x: Chart, y: Chart, points: bool = False) -> Chart:
    colour = {"field": "series", "type": "nominal", "sort": None, "scale": {"range": [BLUE, ORANGE, GREEN]}}
    return {
        "data": {"values": rows},
        "mark": {"type": "line", "point": points, "tooltip": True},
        "encoding": {"x": x, "y": y, "color": colour},
    }


def guide(start: tuple[float, float], end: tuple[float, float]) -> Chart:
    return {
        "data": {"values": [{"x": x, "y": y} for x, y in (start, end)]},
        "mark": {"type": "line", "color": GREY, "strokeDash": [4, 4], "strokeWidth": 1},
        "encoding": {"x": {"field": "x", "type": "quantitative"}, "y": {"field": "y", "type": "quantitative"}},
    }


def marker(share: float | None) -> list[Chart]:
    data, x = {"values": [{"share": share}]}, {"field": "share", "type": "quantitative"}
    label = {"type": "text", "text": "cutoff", "align": "right" if (share or 0) > 0.8 else "left", "y": 230}
    rule = {"type": "rule", "color": INK}
    label["dx"] = 4 if label["align"] == "left" else -4
    return [] if share is None else [{"data": data, "mark": mark, "encoding": {"x": x}} for mark in (rule, label)]


def names_axis(field: str) -> Chart:
    """Each name lies above its own marks, so a long one has the chart's whole width, even on a phone."""
    above = {"labelAlign": "left", "labelBaseline": "bottom", "labelPadding": -3, "labelOffset": -7, "labelLimit": 335}
    bare = {"ticks": False, "domain": False, "labelFontSize": 12, "maxExtent": 0}
    return {"field": field, "type": "nominal", "sort": None, "title": None, "axis": above | bare}


def with_intervals(layer: Chart) -> list[Chart]:
    """The layer, over a line from each of its rows' `low` to `high`."""
    encoding = layer["encoding"]
    whiskers = encoding | {"y": encoding["y"] | {"field": "low"}, "y2": {"field": "high"}}
    return [layer | {"mark": "rule", "encoding": whiskers}, layer]


def dots(rows: list[dict[str, Any]], x: Chart, y: Chart) -> Chart:
    """Not joined up, as a line would make a trend of what may be chance."""
    layer = lines(rows, x, y) | {"mark": {"type": "point", "filled": True, "size": 45, "opacity": 1, "tooltip": True}}
    if x["type"] == "ordinal":
        layer["encoding"]["xOffset"] = {"field": "series", "sort": None}
    return layer


def bars(values: dict[str, float], title: str, most: int = 20, pattern: str = "~g") -> Chart:
    largest = sorted(values.items(), key=lambda item: -item[1])[:most]
    layer = {
        "data": {"values": [{"name": name, "value": value} for name, value in largest]},
        "mark": {"type": "bar", "color": BLUE, "height": 10, "tooltip": True},
        "encoding": {"x": axis("value", title, pattern), "y": names_axis("name")},
    }
    return chart(layer, height=50 + 32 * len(largest))
