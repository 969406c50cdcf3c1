"""A shop in which the unhappy leave, and each customer's basket has a size that nothing else depends on."""

import re

import numpy as np
import pandas as pd

from tests.support import log_workspace, write_yaml

START, DAYS, DAY = pd.Timestamp("2025-01-01"), 273, "2025-10-01"
BASKETS = {"small": 10, "large": 80}
LAPSE = {"goal": "lapse", "codes": "all", "active_days": 45, "response_days": 30}
OF_BUYING = re.compile(r"\b(sales?|sold|buyers?|respon[sd]\w+)\b", re.IGNORECASE)


def customers_and_purchases(count, seed=0):
    random = np.random.default_rng(seed)
    people = pd.DataFrame({"id": [f"c{at}" for at in range(count)]})
    people["mood"] = random.choice(["happy", "unhappy"], count)
    people["basket"] = random.choice(list(BASKETS), count)
    people["age"] = random.integers(18, 80, count)
    joins = random.integers(-60, DAYS, count)
    leaves = joins + random.exponential(np.where(people.mood == "happy", 900, 50))
    days = np.arange(DAYS)
    who, day = np.nonzero((random.random((count, DAYS)) < 0.1) & (days >= joins[:, None]) & (days < leaves[:, None]))
    amounts = people.basket.map(BASKETS).to_numpy()[who] * random.uniform(0.5, 1.5, len(who))
    at = (START + pd.to_timedelta(day, "D")).strftime("%Y-%m-%d")
    return people, pd.DataFrame({"id": people.id.to_numpy()[who], "at": at, "amount": amounts.round(2)})


def open_shop(folder, product, count=2_000, **company):
    people, purchases = customers_and_purchases(count)
    settings = {"channels": {"sms": {"cost": 0.5}}} | company
    workspace = log_workspace(folder, None, purchases, product, settings, people=({"kind": "static"}, people))
    write_yaml(folder / "campaigns" / "autumn.yaml", {"date": DAY, "control": 0})
    return workspace


def words_of_buying(page):
    text = re.sub(r"<(script|style).*?</\1>|<[^>]+>", " ", page.read_text(), flags=re.DOTALL)
    return [text[max(match.start() - 40, 0) : match.end() + 20] for match in OF_BUYING.finditer(text)]
