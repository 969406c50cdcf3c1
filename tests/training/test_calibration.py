import numpy as np
import pytest

from propensity import InputError
from propensity.dataset.sample import Sample
from propensity.evaluation.ranking import expit
from propensity.training.calibrate import ScoredRows, choose_method, fit_calibration
from propensity.training.calibrators import METHODS
from tests.support import contacts, metrics_of, scores_of, table_workspace


def scored(true_log_odds, rows=40_000, shares=(1,), others_weigh=1.0):
    draw = np.random.default_rng(0)
    scores, channels = draw.normal(-1, 1.2, rows), draw.choice(len(shares), rows, p=shares).astype(np.int32)
    labels = draw.random(rows) < expit(true_log_odds(scores, channels))
    sample = Sample(
        labels, np.where(labels, 1, others_weigh), np.zeros(rows), draw.random(rows), np.zeros(rows), np.ones(rows)
    )
    return ScoredRows(sample, scores, channels, len(shares) + 2)


def curve(calibration, scores, channel=0):
    return calibration.log_odds(np.array(scores, float), np.full(len(scores), channel))


@pytest.mark.parametrize("method", METHODS)
def test_each_channel_gets_its_own_curve_and_sampling_is_undone(method):
    rows = scored(
        lambda score, channel: np.where(channel, 0.5 * score - 1, 1.3 * score), shares=(0.5, 0.5), others_weigh=6
    )
    fitted, at = fit_calibration(METHODS[method], rows), np.array([-2, -1, 0.5])
    np.testing.assert_allclose(curve(fitted, at, 0), 1.3 * at - np.log(6), atol=0.2)
    np.testing.assert_allclose(curve(fitted, at, 1), 0.5 * at - 1 - np.log(6), atol=0.2)


def test_a_thin_channel_stays_near_the_pooled_curve():
    fitted = fit_calibration(
        METHODS["platt"], scored(lambda score, channel: score - 9 * channel, shares=(0.9995, 0.0005))
    )
    assert -0.5 < curve(fitted, [-1], 1) - curve(fitted, [-1], 0) < 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("truth", [lambda s, _: 0 * s - 3, lambda s, _: -s, lambda s, _: 8.0 * (s > 0) - 4])
def test_no_method_creates_ties_or_turns_the_ranking(method, truth):
    fitted = fit_calibration(METHODS[method], scored(truth, rows=3000))
    assert (np.diff(expit(curve(fitted, np.linspace(-9, 7, 20_000)))) > 0).all()


@pytest.mark.parametrize(
    ("truth", "best"), [(lambda s, _: 0.7 * s, "platt"), (lambda s, _: 3.0 * (s > -1) - 3, "isotonic")]
)
def test_auto_chooses_on_held_out_loss(truth, best):
    assert choose_method(METHODS, scored(truth))[0] == best


def test_the_users_own_class_is_used_and_not_needed_for_scoring(tmp_path):
    module = tmp_path / "flat_calibrator.py"
    module.write_text("class Flat:\n    def fit(self, p, y): pass\n    def predict(self, p): return 0 * p + 0.25\n")
    workspace = table_workspace(tmp_path, contacts(1500, 1), {"calibration": "flat_calibrator:Flat"}, id="id")
    workspace.build()
    module.unlink()
    scores = scores_of(workspace, contacts(300, 2)).probability
    assert metrics_of(workspace)["calibration"]["method"] == "flat_calibrator:Flat"
    assert scores.median() == pytest.approx(0.25, abs=0.01)
    assert scores.nunique() > 250


def test_a_calibrator_that_cannot_be_found_is_named(tmp_path):
    with pytest.raises(InputError, match="absent_module:Curve cannot be loaded"):
        table_workspace(tmp_path, contacts(1500, 1), {"calibration": "absent_module:Curve"}).build()
