"""A yardstick for products from logs: one LightGBM over every (customer, product) pair of the catalogue.

    scores = predict(log, day, window, repeat_after, products)

`log` has `customer`, `product` and `day` (days as integers). Each training row is built from the purchases before
a past day and labelled from the `window` days that follow it. Dense matrices keep it short, so it suits up to
about 50,000 customers.
"""

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse

CATALOGUE = 250  # best sellers that give training rows
NEGATIVES = 60_000  # sampled on each past day
PAST_DAYS = 12


class History:
    def __init__(self, log: pd.DataFrame, day: int, products: list[str]) -> None:
        log = log[log.day < day].drop_duplicates(["customer", "product", "day"])
        popular = log.groupby("product").customer.nunique().sort_values(ascending=False, kind="stable").index
        self.products = pd.Index(dict.fromkeys([*products, *popular[:1000]]))
        self.customers = pd.Index(log.customer.unique())
        rows = pd.DataFrame(
            {
                "c": self.customers.get_indexer(log.customer),
                "p": self.products.get_indexer(log["product"]),
                "day": log.day.to_numpy(),
            }
        )
        self.visits, self.rows = rows.drop_duplicates(["c", "day"]), rows[rows.p >= 0]

    def matrix(self, rows: pd.DataFrame, values: np.ndarray | float) -> np.ndarray:
        shape = (len(self.customers), len(self.products))
        values = np.broadcast_to(np.asarray(values, "f4"), len(rows))
        return sparse.coo_matrix((values, (rows.c, rows.p)), shape).toarray()

    def features(self, day: int) -> dict[str, np.ndarray]:
        """Arrays that broadcast to (customers, products)."""
        rows, visits = self.rows[self.rows.day < day], self.visits[self.visits.day < day]
        age, visit_age, n = (day - rows.day).to_numpy(), (day - visits.day).to_numpy(), len(self.customers)
        latest, last_visit = rows.groupby(["c", "p"], as_index=False).day.max(), visits.groupby("c").day
        count = self.matrix(rows, 1)
        out = {"count": count, "recency": np.where(count > 0, self.matrix(latest, day - latest.day), np.inf)}
        for life in (7, 30, 120):
            pair = self.matrix(rows, 0.5 ** (age / life))
            trips = np.bincount(visits.c, 0.5 ** (visit_age / life), n).astype("f4")[:, None]
            out |= {
                f"pair_{life}": pair,
                f"visits_{life}": trips,
                f"product_{life}": pair.sum(0, keepdims=True) / trips.sum(),
            }
        out["trend"] = out["product_7"] / (out["product_120"] + 1e-9)
        out["share"] = (out["pair_120"] + 2 * out["product_120"]) / (out["visits_120"] + 2)
        out["expected"] = out["share"] * out["visits_30"]
        out["idle"] = (day - last_visit.max()).reindex(range(n)).to_numpy("f4")[:, None]
        out["tenure"] = (day - last_visit.min()).reindex(range(n)).to_numpy("f4")[:, None]
        owned = (count > 0).astype("f4")
        out["breadth"] = owned.sum(1, keepdims=True)
        out["repeats"] = (count > 1).sum(0, keepdims=True) / (owned.sum(0, keepdims=True) + 10)
        gram = owned.T @ owned
        inverse = np.linalg.inv(gram + 300 * np.eye(len(gram), dtype="f4"))
        ease = np.eye(len(gram), dtype="f4") - inverse / np.diag(inverse)
        axes = np.linalg.eigh(gram)[1][:, -24:]
        low_rank = axes @ axes.T
        np.fill_diagonal(low_rank, 0)
        out |= {"ease": owned @ ease, "ease_recent": np.minimum(out["pair_30"], 1) @ ease, "svd": owned @ low_rank}
        return out

    def offerable(self, features: dict[str, np.ndarray], repeat_after: float) -> np.ndarray:
        return ~np.isnan(features["idle"]) & ((features["count"] == 0) | (features["recency"] > repeat_after))


def pick(features: dict[str, np.ndarray], c: np.ndarray, p: np.ndarray) -> np.ndarray:
    shape = features["count"].shape
    return np.column_stack([np.broadcast_to(values, shape)[c, p] for values in features.values()]).astype("f4")


def predict(
    log: pd.DataFrame, day: int, window: int, repeat_after: float, products: list[str], unseen: bool = False
) -> pd.DataFrame:
    """With `unseen`, the named products give no training rows, as if they were too new."""
    history, draw = History(log, day, products), np.random.default_rng(0)
    x, y, weight = [], [], []
    step = min(14, window // 2)
    for past in range(day - window, max(day - window - PAST_DAYS * step, history.rows.day.min() + window), -step):
        features, rows = history.features(past), history.rows
        bought = history.matrix(rows[(rows.day >= past) & (rows.day < past + window)], 1) > 0
        allowed = history.offerable(features, repeat_after)
        allowed[:, CATALOGUE:] = False
        if unseen:
            allowed[:, : len(products)] = False
        for label, most in ((True, NEGATIVES // 3), (False, NEGATIVES)):
            c, p = np.nonzero(allowed & (bought == label))
            kept = draw.choice(len(c), min(most, len(c)), replace=False)
            x.append(pick(features, c[kept], p[kept]))
            y.append(np.full(len(kept), label))
            weight.append((label, len(c), len(kept)))
    model = lightgbm.LGBMClassifier(
        n_estimators=250,
        learning_rate=0.06,
        num_leaves=31,
        min_child_samples=200,
        colsample_bytree=0.7,
        max_bin=63,
        verbose=-1,
    )
    model.fit(np.vstack(x), np.concatenate(y))
    thinned = pd.DataFrame(weight, columns=["label", "rows", "kept"]).groupby("label").sum()
    shift = np.log(thinned.rows / thinned.kept).diff().iloc[-1]
    features = history.features(day)
    c, p = np.nonzero(history.offerable(features, repeat_after)[:, : len(products)])
    logit = model.predict(pick(features, c, p), raw_score=True) + shift
    return pd.DataFrame(
        {"customer": history.customers[c], "product": history.products[p], "probability": 1 / (1 + np.exp(-logit))}
    )
