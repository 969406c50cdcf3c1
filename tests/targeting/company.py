"""A company in which every rule stops someone, and the answer that each customer should get, worked out in pandas."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from propensity import Workspace
from tests.support import dataset_of, edit_product, edit_yaml, save, write_yaml

DAY = "2025-07-01"
CUSTOMERS = 1500
CHANNELS = ["sms", "email"]
EVERY_RULE = [
    "not a customer",
    "not eligible",
    "owns it already",
    "channel not offered",
    "not reachable",
    "opted out",
    "at the frequency cap",
    "in the lasting holdout",
    "a control of an earlier campaign",
]
CAMPAIGN_RULES = ["outside the audience", "suppressed"]
IN_ORDER = [EVERY_RULE[0], CAMPAIGN_RULES[0], *EVERY_RULE[1:6], CAMPAIGN_RULES[1], *EVERY_RULE[6:]]
# The product is not for these, so on a date they get no score.
OUTSIDE_AUDIENCE = EVERY_RULE[:3]


def everyone():
    draw = np.random.default_rng(0)
    ids = [f"c{number:04}" for number in range(CUSTOMERS)]
    return pd.DataFrame({"id": ids, "interest": draw.normal(size=CUSTOMERS).round(4)})


def train(folder):
    """The product `offer` has learnt from one feature and three channels, so that a file can give the same scores."""
    draw, people = np.random.default_rng(1), everyone()
    contacts = pd.concat(
        people.assign(at=day, via=draw.choice([*CHANNELS, "call"], CUSTOMERS)) for day in ("2024-01-05", "2024-02-05")
    )
    bought = contacts[draw.random(len(contacts)) < 1 / (1 + np.exp(2.2 - contacts.interest))]
    save(contacts[["id", "at", "via"]], folder / "contacts.csv")
    save(bought[["id", "at"]].assign(what="offer"), folder / "purchases.csv")
    save(people, folder / "traits.csv")
    write_yaml(folder / "features" / "traits.yaml", {"kind": "static", "path": "traits.csv"})
    logs = {
        "contacts": {"path": "contacts.csv", "time": "at", "channel": "via", "complete_through": DAY},
        "purchases": {"path": "purchases.csv", "time": "at", "product": "what", "complete_through": DAY},
    }
    write_yaml(folder / "propensity.yaml", {"customer_id": "id", **logs})
    product = {"margin": 1000, "affinity": "none", "repeat_after_days": 20, "cutoff": {"share": 1}}
    write_yaml(folder / "products" / "offer.yaml", product)
    workspace = Workspace(folder)
    from_logs = ("all_", "product_", "history_")
    edit_product(workspace, exclude=[name for name in dataset_of(workspace)[0] if name.startswith(from_logs)])
    workspace.build()
    return workspace


@dataclass
class Planted:
    workspace: Workspace
    rules: pd.DataFrame  # id, channel and the first rule that stops them, or None

    @property
    def permitted(self):
        return self.rules[self.rules.rule.isna()]

    @property
    def furthest(self):
        """By id, the rule that closes their last open channel."""
        order = self.rules.rule.map({name: at for at, name in enumerate(IN_ORDER)}).fillna(len(IN_ORDER))
        return (
            self.rules.assign(order=order).sort_values("order").drop_duplicates("id", keep="last").set_index("id").rule
        )

    def with_campaign_rules(self):
        """July gains an audience, which names a feature, and a list to suppress."""
        folder, people, rules = self.workspace.path, everyone(), self.rules.copy()
        complaints = people.id[::9]
        save(complaints.to_frame("who"), folder / "complaints.csv")
        suppress = [{"path": "complaints.csv", "id": "who"}]
        edit_yaml(folder / "campaigns" / "july.yaml", audience="interest > -1.2", suppress=suppress)
        for name, ids in zip(CAMPAIGN_RULES, (people.id[people.interest <= -1.2], complaints), strict=True):
            is_earlier = rules.rule.isin(IN_ORDER[: IN_ORDER.index(name)])
            rules.loc[rules.id.isin(ids) & ~is_earlier, "rule"] = name
        return Planted(self.workspace, rules)

    def source(self, kind):
        """The same customers, as a command takes them."""
        folder = self.workspace.path
        return {"date": {}, "file": {"table": folder / "traits.csv"}, "scores": {"scores": folder / "scores.parquet"}}[
            kind
        ]


def plant(workspace, seed, rules=EVERY_RULE):
    """Each of `rules` stops about a tenth of the customers, at random, so that many are stopped by several."""
    folder, draw, ids = workspace.path, np.random.default_rng(seed), everyone().id

    def some(rule, share=0.1):
        return ids[draw.random(CUSTOMERS) < (share if rule in rules else 0)]

    # The scores that another tool might give: probabilities and nothing else.
    scores = pd.read_parquet(workspace.score(table=folder / "traits.csv", date=DAY, out=folder / "all.parquet").path)
    scores = scores[["id", "product", "channel", "probability"]]
    save(scores, folder / "scores.parquet")

    treated, controls = ids[:0], ids[:0]
    if len(earlier := some("a control of an earlier campaign", 0.2)):
        save(scores[scores.id.isin(earlier)], folder / "earlier.parquet")
        write_yaml(folder / "campaigns" / "june.yaml", {"date": "2025-06-25", "control": 0.5})
        workspace.campaign("june", scores=folder / "earlier.parquet", commit=True)
        controls = pd.read_csv(folder / "lists" / "june" / "control" / "held_out.csv").id
        treated = earlier[~earlier.isin(controls)]

    gone, minors, owners = some("not a customer"), some("not eligible"), some("owns it already")
    no_phone, no_address = some("not reachable", 0.3), some("not reachable", 0.3)
    refusals = {channel: some("opted out") for channel in [*CHANNELS, ""]}
    contacted = pd.concat([some("at the frequency cap", 0.3), some("at the frequency cap", 0.3)])
    customers = {
        "id": ids,
        "left_on": np.where(ids.isin(gone), "2025-06-15", ""),
        "age": np.where(ids.isin(minors), draw.choice([12, np.nan], CUSTOMERS), 40),
        "has_phone": ~ids.isin(no_phone),
        "email": (ids + "@example.com").where(~ids.isin(no_address)),
    }
    save(customers, folder / "customers.csv")
    recent_contacts = pd.DataFrame({"id": contacted, "at": "2025-06-10", "via": "sms"})
    save(pd.concat([pd.read_csv(folder / "contacts.csv"), recent_contacts]), folder / "contacts.csv")
    recent_sales = pd.DataFrame({"id": owners, "at": "2025-06-20", "what": "offer"})
    save(pd.concat([pd.read_csv(folder / "purchases.csv"), recent_sales]), folder / "purchases.csv")
    channels = {
        "sms": {"cost": 0.01, "reachable": "has_phone"},
        "email": {"cost": 0.01, "reachable": "email LIKE '%@%'"},
    }
    channels |= {} if "channel not offered" in rules else {"call": {"cost": 0.01}}
    settings = {"customers": {"path": "customers.csv", "until": "left_on"}, "channels": channels}
    if "opted out" in rules:
        save(pd.concat(pd.DataFrame({"id": who, "via": via}) for via, who in refusals.items()), folder / "opt_outs.csv")
        settings["opt_outs"] = {"path": "opt_outs.csv", "channel": "via"}
    if "at the frequency cap" in rules:
        settings["frequency_cap"] = {"contacts": 2, "days": 30}
    settings["holdout"] = 0.1 if "in the lasting holdout" in rules else 0
    edit_yaml(folder / "propensity.yaml", **settings)
    edit_product(workspace, eligible="age >= 18")
    write_yaml(folder / "campaigns" / "july.yaml", {"date": DAY, "control": 0})

    rows = pd.MultiIndex.from_product([ids, [*CHANNELS, "call"]], names=["id", "channel"]).to_frame(index=False)
    counts = rows.id.map(pd.concat([contacted, treated]).value_counts())
    holdout_draw = rows.id.map(lambda id: int(hashlib.md5(f"holdout:{id}".encode()).hexdigest(), 16) / 16**32)
    is_sms, is_email = rows.channel == "sms", rows.channel == "email"
    stops = [
        rows.id.isin(gone),
        rows.id.isin(minors),
        rows.id.isin(owners),
        ~rows.channel.isin(channels),
        (is_sms & rows.id.isin(no_phone)) | (is_email & rows.id.isin(no_address)),
        (is_sms & rows.id.isin(refusals["sms"]))
        | (is_email & rows.id.isin(refusals["email"]))
        | rows.id.isin(refusals[""]),
        (counts >= 2) & ("frequency_cap" in settings),
        holdout_draw < settings["holdout"],
        rows.id.isin(controls),
    ]
    return Planted(workspace, rows.assign(rule=np.select(stops, EVERY_RULE, None)))
