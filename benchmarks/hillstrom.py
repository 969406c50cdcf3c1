"""The readout and uplift on Kevin Hillstrom's MineThatData e-mail test, beside scikit-uplift.

    pip install --no-deps scikit-uplift
    python benchmarks/hillstrom.py path/to/hillstrom.csv

Qini is scikit-uplift's `qini_auc_score` for visits after the women's e-mail, on the same five folds. Its two
approaches are each tried with CatBoost as it comes, and with small trees, which suit this data far better.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.utils.extmath
from catboost import CatBoostClassifier
from measure import propensity, report
from sklearn.model_selection import StratifiedKFold

# scikit-uplift imports these names, which scikit-learn has dropped.
sklearn.utils.check_matplotlib_support = None
sklearn.utils.extmath.stable_cumsum = lambda values: np.cumsum(values, dtype=np.float64)
from sklift.metrics import qini_auc_score  # noqa: E402
from sklift.models import ClassTransformation, TwoModels  # noqa: E402

warnings.simplefilter("ignore", FutureWarning)
SPEC = "table: {path: past.csv, target: visit}\nobjective: uplift\ntreatment: {column: segment, control: No E-Mail}\n"
LEARNERS = {"default": {}, "small trees": {"iterations": 200, "depth": 3, "learning_rate": 0.05}}


def ours(root: Path, past: pd.DataFrame, fresh: pd.DataFrame) -> np.ndarray:
    (root / "products").mkdir(parents=True)
    (root / "products" / "mail.yaml").write_text(SPEC)
    past.to_csv(root / "past.csv", index=False), fresh.to_csv(root / "fresh.csv", index=False)
    propensity("-C", root, "build")
    return pd.read_parquet(
        propensity("-C", root, "score", "--table", root / "fresh.csv").result["path"]
    ).uplift.to_numpy()


def main(path: Path, scratch: Path) -> None:
    arms = propensity(
        "readout", "--table", path, "--arm", "segment", "--control", "No E-Mail", "--outcome", "visit"
    ).result["arms"]
    table = pd.read_csv(path).query("segment != 'Mens E-Mail'").drop(columns=["conversion", "spend"])
    x = pd.get_dummies(table.drop(columns=["segment", "visit"]), dtype=float).to_numpy()
    y, treated, qini = table.visit.to_numpy(), (table.segment != "No E-Mail").to_numpy().astype(int), {}
    for fold, (past, fresh) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(x, 2 * y + treated)):
        found = {"propensity": ours(scratch / str(fold), table.iloc[past], table.iloc[fresh].drop(columns="visit"))}
        for name, settings in LEARNERS.items():
            one, other, third = (CatBoostClassifier(verbose=0, allow_writing_files=False, **settings) for _ in range(3))
            for approach in (TwoModels(one, other), ClassTransformation(third)):
                found[f"{type(approach).__name__}, {name}"] = approach.fit(x[past], y[past], treated[past]).predict(
                    x[fresh]
                )
        for name, uplift in found.items():
            qini.setdefault(name, []).append(qini_auc_score(y[fresh], uplift, treated[fresh]))
    shown = {name: {key: arm[key] for key in ("rate", "uplift_low", "uplift_high")} for name, arm in arms.items()}
    report({"readout": shown, "mean Qini": {name: np.mean(folds) for name, folds in qini.items()}})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
