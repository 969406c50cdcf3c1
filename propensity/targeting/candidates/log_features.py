"""Features that we work out from the logs, for the rows of a file that lacks them."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pyarrow as pa

from propensity.audience.draws import customer_keys
from propensity.dataset.from_table import contact_days
from propensity.dataset.labels import complete_through
from propensity.tables.typed import TypedReader
from propensity.targeting.lineup import Offering
from propensity.warehouse.feature_source import Spine
from propensity.warehouse.features import fetch_features
from propensity.warehouse.logs import day_date, day_number
from propensity.warehouse.warehouse import Warehouse


def missing_log_features(
    warehouse: Warehouse, offering: Offering, reader: TypedReader, ids: Sequence[str], day: date | None
) -> dict[str, pa.ChunkedArray]:
    """In the file's order, as of `day`; or else of each row's date; or else of the end of the purchase log."""
    table, product, engine = reader.table, offering.product, warehouse.engine
    missing = {
        name: origin
        for name, origin in offering.scoring_model.origins.items()
        if origin[0] not in warehouse.layout.feature_tables and table.lookup(name) is None
    }
    if not missing or product.table:
        return {}
    id_columns = [table.find(name, "the id") for name in ids]
    date_column = None if day else table.lookup("date")
    cells = table.read([*id_columns, *filter(None, [date_column])])
    if date_column:
        days = contact_days(reader, date_column, cells[date_column], 0, True).cast(pa.int32()).to_numpy()
    else:
        days = np.full(len(cells), day_number(day) if day else complete_through(warehouse, product) + 1, np.int32)
    sources = warehouse.shared_feature_sources | warehouse.product_feature_sources(offering.name, product)
    if len(days):
        sources["product_purchases"].require_usable(day_date(days.max()))
    keys = customer_keys(pa.table({name: reader.ids(name, cells[name], 0) for name in id_columns}))
    rows = pa.table({"customer": keys.cast(pa.string()), "day": days, "place": np.arange(len(days))})
    spine = Spine(engine.table("listed", rows), np.unique(days).tolist())
    features, _ = fetch_features(engine, sources, spine, missing.values())
    engine.drop(spine.relation)
    return {name: features[origin] for name, origin in missing.items()}
