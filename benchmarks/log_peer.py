"""What a data scientist would do with a purchase log: getML's FastProp makes features, and AutoGluon learns from them.

    python log_peer.py LOG.parquet DAY WINDOW REPEAT_AFTER SCORES.parquet PRODUCT...

It runs in the peers' own environment, and prints one JSON line. The rows are those that we take: customers on the first
of each month. Each product gets features of its own purchases and of all visits, and AutoGluon's default preset.
"""

import json
import sys
import tempfile
import time

import getml
import pandas as pd
from autogluon.tabular import TabularPredictor

SECONDS_A_PRODUCT = 20
FEATURES = 100


def rows_for(log, product, days, window, repeat_after):
    bought = log[log["product"] == product]
    for day in days:
        owners = bought.customer[(bought.date < day) & ((day - bought.date).dt.days < repeat_after)]
        customers = log.customer[(log.date < day) & ~log.customer.isin(owners)].drop_duplicates()
        buyers = bought.customer[(bought.date >= day) & (bought.date < day + pd.Timedelta(days=window))]
        yield pd.DataFrame({"customer": customers, "date": day, "y": customers.isin(buyers).astype(float)})


def frame(table, name):
    roles = {"join_key": ["customer"], "time_stamp": ["date"], "target": ["y"] if "y" in table else []}
    roles["numerical"] = [column for column in ("lines", "amount") if column in table]
    return getml.DataFrame.from_pandas(table.astype({"customer": str}), name, roles)


def by_day(lines):
    sums = {"lines": ("product", "size")} | ({"amount": ("amount", "sum")} if "amount" in lines else {})
    return lines.groupby(["customer", "date"], as_index=False).agg(**sums)


def features(train, test, tables):
    model = getml.data.DataModel(train.to_placeholder("rows"))
    model.add(getml.data.to_placeholder(**tables))
    for name in tables:
        for memory in (getml.data.time.days(30), None):
            # The horizon keeps a row's own day, which is in its window, out of its features.
            model.population.join(
                getattr(model, name), on="customer", time_stamps="date", horizon=getml.data.time.hours(1), memory=memory
            )
    learner = getml.feature_learning.FastProp(num_features=FEATURES, loss_function="CrossEntropyLoss")
    pipeline = getml.Pipeline(data_model=model, feature_learners=[learner]).fit(train, tables, check=False)
    return [pd.DataFrame(pipeline.transform(rows, tables)).add_prefix("f") for rows in (train, test)]


def main(path, day, window, repeat_after, out, *products):
    day, window, repeat_after = pd.Timestamp(day), int(window), int(repeat_after)
    log = pd.read_parquet(path).query("date < @day")
    past = pd.date_range(log.date.min() + pd.Timedelta(days=1), day - pd.Timedelta(days=window), freq="MS")
    scores = []
    seconds = {"features seconds": 0.0, "AutoGluon seconds": 0.0}
    visits = frame(by_day(log), "visits")
    for product in products:
        started = time.perf_counter()
        train, test = (pd.concat(rows_for(log, product, days, window, repeat_after)) for days in (past, [day]))
        tables = {"visits": visits, "purchases": frame(by_day(log[log["product"] == product]), "purchases")}
        known, new = features(frame(train, "train"), frame(test, "test"), tables)
        made = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            predictor = TabularPredictor("y", eval_metric="roc_auc", path=folder, verbosity=0)
            labelled = known.assign(y=train.y.to_numpy(int))
            predictor.fit(labelled, included_model_types=["GBM", "CAT", "XGB"], time_limit=SECONDS_A_PRODUCT)
            probability = predictor.predict_proba(new)[1].to_numpy()
        scores.append(test[["customer"]].assign(product=product, probability=probability))
        seconds["features seconds"] += made - started
        seconds["AutoGluon seconds"] += time.perf_counter() - made
    pd.concat(scores).to_parquet(out)
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as projects:
        getml.engine.launch(launch_browser=False, project_directory=projects)
        getml.engine.set_project("peer")
        try:
            seconds = main(*sys.argv[1:])
        finally:
            getml.engine.shutdown()
    print(f"\n{json.dumps(seconds)}")
