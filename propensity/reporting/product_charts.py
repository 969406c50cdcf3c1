"""The charts of a product's report. Those of held-out rows hold every channel's, and show the one that is chosen."""

from typing import Any

from propensity.reporting.charts import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    SPLIT_TITLES,
    Chart,
    axis,
    bars,
    chart,
    dots,
    guide,
    lines,
    marker,
    names_axis,
    records,
    with_intervals,
)
from propensity.reporting.figures import HeldOutFigures, Summary

EVERY_CHANNEL = "All channels"
_DEPTH = axis("share", "Share of customers contacted")
_CHOSEN = [{"filter": "datum.channel == channel"}]


def held_out_parts(summary: Summary) -> list[tuple[str, str, HeldOutFigures]]:
    """Each split's title, each channel, and their figures."""
    parts = []
    for title, split in ((SPLIT_TITLES["test"], summary.test), (SPLIT_TITLES["oot"], summary.oot)):
        if split:
            parts += [
                (title, channel, figures) for channel, figures in {EVERY_CHANNEL: split, **split.channels}.items()
            ]
    return parts


def held_out_charts(summary: Summary) -> dict[str, Chart]:
    parts = held_out_parts(summary)

    def rows(table: str, *fields: str) -> list[dict[str, Any]]:
        points = []
        for title, channel, figures in parts:
            columns = getattr(figures, table).to_dict()
            points += records({name: columns[name] for name in fields}, series=title, channel=channel)
        return points

    words = summary.words

    def of_channel(*layers: Chart, below: tuple[Chart, ...] = ()) -> Chart:
        return chart(*below, *(layer | {"transform": _CHOSEN} for layer in layers)) | {
            "params": [{"name": "channel", "value": EVERY_CHANNEL}]
        }

    def curve(x: Chart, y: Chart, *below: Chart) -> Chart:
        return of_channel(lines(rows("curve", x["field"], y["field"]), x, y), below=below)

    def calibration(part: str) -> Chart:
        x, y = axis("predicted", f"Predicted {words.response}", "~%"), axis("actual", f"Real {words.response}", "~%")
        measured = dots(rows(part, "predicted", "actual", "low", "high"), x, y)
        ideal = {
            "data": measured["data"],
            "mark": {"type": "line", "color": GREY, "strokeDash": [4, 4], "strokeWidth": 1},
        }
        return of_channel(ideal | {"encoding": {"x": x, "y": y | {"field": "predicted"}}}, *with_intervals(measured))

    cutoff = [] if summary.objective == "uplift" else marker(summary.cutoff.share)
    recall, lift = (
        axis("recall", f"Share of {words.sales} {words.kept}"),
        axis("lift", f"Times the average {words.response}", "~g"),
    )
    levels = {
        "data": {
            "values": [row for row in rows("recall_levels", "label", "share", "lift") if row["series"] == parts[0][0]]
        }
    }
    place = {"x": _DEPTH, "y": lift}
    deciles = lines(
        rows("calibration", "decile", "actual"),
        {"field": "decile", "type": "ordinal", "title": "Tenth, best first", "axis": {"labelAngle": 0}},
        axis("actual", f"Real {words.response}", "~%"),
    )
    deciles["mark"] = {"type": "bar", "tooltip": True}
    deciles["encoding"]["xOffset"] = {"field": "series", "sort": None}
    charts = {
        "gains": curve(_DEPTH, recall, guide((0, 0), (1, 1)), *cutoff),
        "threshold": curve(_DEPTH, axis("threshold", "Lowest probability on the list", "~%"), *cutoff),
        "lift": of_channel(
            lines(rows("curve", "share", "lift"), _DEPTH, lift),
            levels | {"mark": {"type": "point", "filled": True, "color": INK, "size": 45}, "encoding": place},
            levels | {"mark": {"type": "text", "dy": -11}, "encoding": place | {"text": {"field": "label"}}},
            below=(guide((0, 1), (1, 1)), *cutoff),
        ),
        "deciles": of_channel(deciles),
        "roc": curve(
            axis("false_positive_rate", f"Share of {words.non_buyer}s contacted"), recall, guide((0, 0), (1, 1))
        ),
        "pr": curve(recall, axis("precision", f"{words.response.capitalize()} of the list", "~%")),
        "uncalibrated": calibration("uncalibrated"),
        "calibration": calibration("calibration"),
    }
    if profits := _profits(summary):
        profit = axis("profit", "Profit", ",.0f")
        expected = lines(profits, _DEPTH, profit)
        band = {
            "data": expected["data"],
            "mark": {"type": "area", "color": BLUE, "opacity": 0.15},
            "encoding": {"x": _DEPTH, "y": profit | {"field": "low"}, "y2": {"field": "high"}},
        }
        charts["profit"] = chart(band, *cutoff, expected)
    return charts


def _profits(summary: Summary) -> list[dict[str, Any]]:
    """Of the next list, at each depth."""
    points = []
    for figures in summary.depths:
        if bounds := figures.expected_profit_range:
            point = {"share": figures.share, "profit": figures.expected_profit, "low": bounds[0], "high": bounds[1]}
            points.append({"series": "Expected", **point})
    return points


def feature_charts(summary: Summary) -> dict[str, Chart]:
    def named(importance: dict[str, float]) -> dict[str, float]:
        return {summary.name_of(column): value for column, value in importance.items()}

    charts = {
        "importance": bars(named(summary.model_importance), "Share of the model's gain", most=15, pattern="~%"),
        "permutation": bars(named(summary.permutation_importance), "Rise in error (log loss) when shuffled", most=15),
    }
    effect = axis("shap", "Effect on the score (log odds)", "~g")
    all_dots = []
    for at, feature in enumerate(summary.explanations):
        groups = summary.groups_of(feature)
        effects = [
            {
                "name": summary.name_of(feature.name),
                "shap": shap,
                "group": groups[group],
                "level": group / len(groups) if feature.ordered and feature.groups[group] != "unknown" else None,
            }
            for shap, group in zip(feature.shap, feature.group_of_dot, strict=True)
        ]
        all_dots += effects
        if not (feature.actual and feature.predicted and feature.dependence):
            continue
        x = {
            "field": "group",
            "type": "ordinal",
            "sort": groups,
            "title": None,
            "axis": {"labelAngle": -40, "labelLimit": 130},
        }
        real: dict[str, list[Any]] = {"group": groups, "rate": feature.actual}
        if feature.actual_low and feature.actual_high:
            real |= {"low": feature.actual_low, "high": feature.actual_high}
        rates = [
            *records(real, series="Real"),
            *records({"group": groups, "rate": feature.predicted}, series="Predicted"),
            *records({"group": groups, "rate": feature.dependence}, series="This feature alone"),
        ]
        charts[f"response{at}"] = chart(
            *with_intervals(dots(rates, x, axis("rate", summary.words.response.capitalize(), "~%"))), height=170
        )
        charts[f"shap{at}"] = chart(
            _swarm(effects, {"x": x, "y": effect, "color": {"value": BLUE}}, "xOffset"), height=170
        )
    colour = {
        "field": "level",
        "type": "quantitative",
        "scale": {"range": [BLUE, ORANGE], "interpolate": "rgb"},
        "legend": None,
    }
    colour = {"condition": {"test": "datum.level === null", "value": GREY}, **colour}
    charts["shap"] = chart(
        _swarm(all_dots, {"x": effect, "y": names_axis("name"), "color": colour}, "yOffset"),
        height=30 + 38 * len(summary.explanations),
    )
    return charts


def _swarm(rows: list[dict[str, Any]], encoding: Chart, spread_along: str) -> Chart:
    return {
        "data": {"values": rows},
        # The golden ratio spreads the dots evenly, and the same way each time.
        "transform": [
            {"window": [{"op": "row_number", "as": "n"}]},
            {"calculate": "datum.n * 0.618 % 1", "as": "jitter"},
        ],
        "mark": {"type": "circle", "size": 14, "opacity": 0.55, "invalid": None},
        "encoding": encoding
        | {
            spread_along: {
                "field": "jitter",
                "type": "quantitative",
                "scale": {"domain": [-0.3, 1.3] if spread_along == "xOffset" else [-0.9, 1.5]},
            }
        },
    }


def uplift_charts(summary: Summary) -> dict[str, Chart]:
    charts = {}
    titles = {"uplift": "By uplift", "propensity": "By plain propensity"}
    for at, channel in enumerate(summary.uplift.values()):
        gains = []
        tenths = []
        for name, ranking in channel.rankings.items():
            gains += records({"share": channel.share, "gain": ranking.curve}, series=titles[name])
            tenths += records({"decile": list(range(1, 11)), **ranking.deciles.to_dict()}, series=titles[name])
        charts[f"qini{at}"] = chart(
            guide((0, 0), (1, channel.average.value)),
            lines(gains, _DEPTH, axis("gain", f"{summary.words.extra_sales.capitalize()} for each customer", "~%")),
        )
        x = {"field": "decile", "type": "ordinal", "title": "Tenth, best first", "axis": {"labelAngle": 0}}
        charts[f"uplift{at}"] = chart(*with_intervals(dots(tenths, x, axis("value", "Uplift", "~%"))))
    return charts


def product_charts(summary: Summary) -> dict[str, Chart]:
    if summary.borrowed:  # nothing was measured
        return {}
    return (
        (held_out_charts(summary) if held_out_parts(summary) else {}) | feature_charts(summary) | uplift_charts(summary)
    )


def still_charts(summary: Summary) -> dict[str, str]:
    """The main charts as SVG, for places that run no script."""
    import vl_convert

    charts = product_charts(summary)
    return {
        name: vl_convert.vegalite_to_svg(charts[name] | {"width": 480})
        for name in ("gains", "lift", "calibration", "permutation")
        if name in charts
    }
