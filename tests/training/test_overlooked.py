import numpy as np

from propensity.evaluation.ranking import expit
from propensity.model.features import Feature
from propensity.training.encoding import Encoded
from propensity.training.overlooked import overlooked


def test_a_slope_a_rare_value_and_a_pair_are_found_but_not_their_look_alikes():
    draw = np.random.default_rng(0)
    names = ["kept", "slope", "rare", "left", "right", *(f"noise{number}" for number in range(30))]
    values = {name: draw.normal(size=20_000) for name in names}
    values["rare"] = 4.0 * (np.arange(20_000) < 30)
    values |= {f"like {name}": 0.7 * values[name] + 0.7 * draw.normal(size=20_000) for name in ("kept", "left")}
    log_odds = values["kept"] + 0.15 * values["slope"] + values["rare"] + 0.25 * values["left"] * values["right"] - 1.5
    bins = np.array([1 + np.digitize(column, np.linspace(-2, 2, 20)) for column in values.values()], np.uint8)
    encoded = Encoded([Feature(name, "number") for name in values], bins)
    assert overlooked(encoded, draw.random(20_000) < expit(log_odds), ["kept"]) == ["slope", "rare", "left", "right"]
