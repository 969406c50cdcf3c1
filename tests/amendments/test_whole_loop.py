"""From customers to a committed send, a late opt-out, a recheck and a readout that finds the planted uplift."""

import numpy as np
import pandas as pd

from tests.amendments.traces import files_with
from tests.support import contacts, edit_yaml, save, write_yaml
from tests.targeting.company import DAY, everyone

ANYWAY, UPLIFT = 0.1, 0.3


def late_opt_outs(workspace, ids):
    save({"id": ids}, workspace.path / "unsubscribed.csv")
    edit_yaml(workspace.path / "propensity.yaml", opt_outs={"path": "unsubscribed.csv"})


def buyers_among(ids, sent):
    return ids[np.random.default_rng(0).random(len(ids)) < ANYWAY + UPLIFT * ids.isin(sent)]


def read_ids(*paths):
    return pd.concat(pd.read_csv(path, dtype=str) for path in paths).id


def check_readout(readout, sent, held):
    overall = readout.overall
    assert (overall["rows"], overall["control_rows"], overall["conclusion"]) == (len(sent), len(held), "it worked")
    assert overall["uplift_low"] < UPLIFT < overall["uplift_high"] < overall["uplift_low"] + 0.12


def test_from_one_csv(built):
    root, people = built.path, contacts(4000, 5).drop(columns=["y", "channel"])
    table, held_out = save(people, root / "customers.csv"), root / "lists" / "spring" / "control" / "held_out.csv"
    path = built.target_list("offer", table=table, out=root / "send.csv", top=3000, commit="spring").path
    sent, held, leavers = read_ids(path), read_ids(held_out), people.id[::20]
    write_yaml(root / "propensity.yaml", {})
    late_opt_outs(built, leavers)

    rechecked = built.recheck("spring")
    assert rechecked.lists == [path]
    assert (rechecked.withdrawn, rechecked.controls_withdrawn) == (sent.isin(leavers).sum(), held.isin(leavers).sum())
    sent, held = sent[~sent.isin(leavers)], held[~held.isin(leavers)]
    assert (list(read_ids(path)), list(read_ids(held_out))) == (list(sent), list(held))

    outcomes = save({"Customer": buyers_among(people.id, sent)}, root / "bought.csv")
    readout = built.readout("spring", outcomes=outcomes)
    check_readout(readout, sent, held)
    assert "profit" not in readout.verdict  # the product has no margin

    # The customers' table again, with its target filled in, says the same.
    filled = people.assign(y=np.where(people.id.isin(buyers_among(people.id, sent)), "yes", "no"))
    assert built.readout("spring", outcomes=save(filled, root / "filled.csv")).overall == readout.overall


def loop_from_logs(workspace, engine):
    root, ids = workspace.path, everyone().id
    save({"id": ids, "home": np.arange(len(ids)) % 1200}, root / "customers.csv")
    logs = {
        "contacts": {"path": "contacts.csv", "time": "at", "channel": "via", "complete_through": DAY},
        "purchases": {"path": "purchases.csv", "time": "at", "product": "what", "complete_through": "2025-09-30"},
    }
    settings = {"customers": {"path": "customers.csv"}, "frequency_cap": {"contacts": 1, "days": 30}}
    edit_yaml(root / "propensity.yaml", engine=engine, channels={"sms": {"cost": 0.01}}, **logs, **settings)
    write_yaml(root / "campaigns" / "july.yaml", {"date": DAY, "control": 0.4, "one_per": "home"})
    held_out = root / "lists" / "july" / "control" / "held_out.csv"
    lists = workspace.campaign("july", commit=True).lists
    sent, held, leavers = read_ids(*lists), read_ids(held_out), ids[::20]
    sent, held = sent[~sent.isin(leavers)], held[~held.isin(leavers)]

    # The logs have the send and its sales before the recheck, and neither may withdraw anyone.
    additions = {
        "contacts.csv": {"id": sent, "at": DAY, "via": "sms"},
        "purchases.csv": {"id": buyers_among(ids, sent), "at": DAY, "what": "offer"},
    }
    for file, rows in additions.items():
        save(pd.concat([pd.read_csv(root / file), pd.DataFrame(rows)]), root / file)
    late_opt_outs(workspace, leavers)
    assert list(workspace.recheck("july").by_rule) == ["opted out"]
    assert (list(read_ids(*lists)), list(read_ids(held_out))) == (list(sent), list(held))

    readout = workspace.readout("july")
    check_readout(readout, sent, held)
    assert readout.warnings == []
    return readout, sent


def test_from_logs(unruled):
    readout, sent = loop_from_logs(unruled, "duckdb")
    assert unruled.readout("july", outcomes=unruled.path / "purchases.csv").overall == readout.overall
    still_in = unruled.erase(sent.iloc[-1]).still_in
    assert files_with(unruled.path, sent.iloc[-1]) == set(still_in)
