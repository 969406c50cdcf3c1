"""What a campaign's own keys do: files for senders, addresses, households, a table, and a committed list."""

import hashlib
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from propensity import InputError, Workspace
from propensity.campaign import partitions
from propensity.store.layout import Layout
from propensity.store.ledger import Ledger
from propensity.targeting.delivery.campaign_files import write_send_files
from tests.support import command, contacts, edit_product, edit_yaml, save, write_yaml
from tests.targeting.company import DAY

CHANNELS = {"sms": {"cost": 0.04}, "email": {"cost": 0.002}}


def customers(count):
    numbers = np.arange(count)
    return pd.DataFrame(
        {
            "id": [f"{number:05}" for number in numbers],
            "First Name": [f"Zoë; no. {number}" for number in numbers],
            "email": [f"Person{number}@Example.com" for number in numbers],
            "phone": [f"07700 9{number:05}" for number in numbers],
            "home": np.random.default_rng(0).integers(0, count // 2, count).astype(str),
        }
    )


def company(folder, people, **campaign):
    """Two products, scored elsewhere in two channels. Returns the scores too, with each offer's value."""
    save(people, folder / "customers.csv")
    settings = {"customer_id": "id", "channels": CHANNELS, "customers": {"path": "customers.csv"}}
    write_yaml(folder / "propensity.yaml", settings)
    margins = {"a": 10, "b": 20}
    for name, margin in margins.items():
        write_yaml(folder / "products" / f"{name}.yaml", {"margin": margin})
    spec = json.dumps({"date": "2026-03-01", "control": 0} | campaign)  # JSON keeps the order of the columns
    (folder / "campaigns").mkdir(exist_ok=True)
    (folder / "campaigns" / "march.yaml").write_text(spec)
    cells = pd.MultiIndex.from_product([people.id, margins, CHANNELS], names=["id", "product", "channel"])
    scores = cells.to_frame(index=False).assign(probability=np.random.default_rng(1).uniform(0.02, 0.2, len(cells)))
    save(scores, folder / "scores.csv")
    costs = scores.channel.map({name: channel["cost"] for name, channel in CHANNELS.items()})
    return Workspace(folder), scores.assign(value=scores.probability * scores["product"].map(margins) - costs)


def run(workspace, **options):
    return workspace.campaign("march", scores=workspace.path / "scores.csv", **options)


def read(path, **options):
    return pd.read_csv(path, dtype=str, **options)


def offers(workspace, name="march"):
    return pd.read_parquet(workspace.path / "lists" / name / "ledger" / "assignments.parquet")


def test_kept_columns_are_as_written_and_beside_the_right_customer(tmp_path):
    people = customers(200)
    workspace, _ = company(tmp_path, people, keep=["First Name", "phone"], control=0.2)
    sent = pd.concat(map(read, run(workspace).lists))
    assert list(sent)[-3:] == ["reasons", "First Name", "phone"]
    assert len(sent.merge(people, on=["id", "First Name", "phone"])) == len(sent) > 100
    assert "phone" not in read(tmp_path / "lists" / "march" / "control" / "held_out.csv")


def test_an_export_has_exactly_its_columns_in_files_within_the_size(tmp_path):
    phone = "regexp_replace(regexp_replace(phone, '[^0-9+]', '', 'g'), '^0', '+44')"
    export = {
        "SMS": {"columns": {"Phone": phone, "Name": "First Name", "Code": "'MAR-' || product"}, "separator": ";"},
        "email": {"columns": {"Email": "sha256(lower(trim(email)))", "external_id": "id"}, "max_mb": 0.002},
    }
    people = customers(200).set_index("id", drop=False)
    workspace, _ = company(tmp_path, people, export=export)
    *emails, sms = run(workspace).lists
    planned = dict(list(offers(workspace).groupby("channel")))
    texted = people.loc[planned["sms"].customer]
    assert read(sms, sep=";").to_dict("list") == {
        "Phone": ["+447700" + number[6:] for number in texted.phone],
        "Name": texted["First Name"].tolist(),
        "Code": ["MAR-" + product for product in planned["sms"]["product"]],
    }
    assert sms.read_text().startswith("Phone;Name;Code\n+44")
    assert [path.name for path in emails[:2]] == ["email.csv", "email.2.csv"]
    assert all(2000 - 71 < path.stat().st_size <= 2000 for path in emails[:-1])
    mailed = people.loc[planned["email"].customer]
    assert pd.concat(map(read, emails)).to_dict("list") == {
        "Email": [hashlib.sha256(address.lower().encode()).hexdigest() for address in mailed.email],
        "external_id": mailed.id.tolist(),
    }


def test_the_files_come_from_the_ledger_alone_and_leave_out_what_was_withdrawn(tmp_path):
    people = customers(100)
    workspace, _ = company(tmp_path, people, keep=["email"], control=0.3)
    run(workspace)
    draft, planned = Ledger(Layout(tmp_path)).draft("march"), offers(workspace)
    planned["withdrawn"] = np.where(planned.index % 3 == 0, "opted out", None)
    planned.to_parquet(draft.folder / "ledger" / "assignments.parquet")
    (tmp_path / "customers.csv").unlink()
    sent = pd.concat(read(draft.folder / file) for file in write_send_files(draft.folder, draft.record))
    held = read(draft.folder / "control" / "held_out.csv")
    assert sorted([*sent.id, *held.id]) == sorted(planned.customer[planned.withdrawn.isna()])
    assert len(sent.merge(people, on=["id", "email"])) == len(sent)


@pytest.mark.parametrize(
    "keys",
    [
        {"keep": ["email", "phone"]},
        {"export": {"email": {"columns": {"Name": "home", "To": "email"}}}, "keep": "phone"},
    ],
    ids=["keep", "export"],
)
def test_no_address_is_unreachable_and_a_shared_one_gets_one_message(tmp_path, monkeypatch, keys):
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", 70)
    people = customers(200)
    people.loc[:99, "phone"] = " "
    people.loc[:19, "email"] = None
    people.loc[20:59, "email"] = [f"{'Family' if at % 2 else 'family'}{at // 4}@example.com" for at in range(40)]
    workspace, scores = company(tmp_path, people, **keys)
    funnel = run(workspace).outlook["products"]["a"]["funnel"]
    assert (funnel["not reachable"], funnel["shares an address"]) == (20, 30)
    sent = offers(workspace)
    assert not set(sent.customer[sent.channel == "sms"]) & set(people.id[:100])
    families = scores[scores.channel == "email"].merge(people[20:60]).sort_values("value")
    best = families.groupby(families.email.str.lower()).id.last()
    assert set(sent.customer) == {*best, *people.id[60:]}
    story = workspace.why("march", min(set(people.id[20:60]) - set(best)))
    assert story.channels == {"sms": "not reachable", "email": "shares an address"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"keep": ["e_mial"]}, r'march.yaml: keep.*"e_mial"'),
        ({"export": {"smss": {"columns": {"Phone": "phone"}}}}, r'"smss", which is not a channel'),
        ({"export": {"sms": {"columns": {"Phone": "'+44' || "}}}}, "cannot be read"),
        ({"export": {"sms": {"columns": {"Phone": "left(phone, 3)"}}}}, "is taken for the address"),
        ({"one_per": "house"}, r'one_per.*"house"'),
        ({"audience": "region = 'North'"}, r'audience.*"region"'),
        ({"suppress": {"path": "gone.csv"}}, "suppress.*gone.csv"),
        ({"suppress": {"url": "postgresql://me:secret@db/crm", "table": "no"}}, "has a password"),
    ],
)
def test_a_key_that_cannot_be_worked_out_stops_the_run(tmp_path, keys, message):
    workspace, _ = company(tmp_path, customers(60), **keys)
    with pytest.raises(InputError, match=message):
        run(workspace)
    assert not (tmp_path / "lists" / "march").exists()


def test_the_only_exported_column_is_the_address_and_a_recheck_finds_it_gone(tmp_path):
    people = customers(30).rename(columns={"phone": "crm"})
    people.loc[:4, "crm"] = None
    only_crm = {"columns": {"external_id": "crm"}}
    workspace, _ = company(tmp_path, people, export={"sms": only_crm, "email": only_crm})
    files = run(workspace, commit=True).lists
    assert sorted(pd.concat(map(read, files)).external_id) == people.crm[5:].tolist()
    people.loc[:9, "crm"] = None
    save(people, tmp_path / "customers.csv")
    workspace.recheck("march")
    assert sorted(pd.concat(map(read, files)).external_id) == people.crm[10:].tolist()


def test_a_workbook_keeps_ids_and_phones_as_text(tmp_path):
    workspace, _ = company(tmp_path, customers(20), keep=["phone", "email"], format="xlsx")
    sheet = openpyxl.load_workbook(run(workspace).lists[0]).active
    cells = {heading.value: cell for heading, cell in zip(sheet[1], sheet[2], strict=True)}
    assert sheet.freeze_panes == "A2"
    assert cells["id"].value.startswith("000")
    assert [cells[name].number_format for name in ("id", "phone", "probability")] == ["@", "@", "0.0000"]
    assert sheet.column_dimensions[cells["email"].column_letter].width > len(cells["email"].value)


def test_each_household_gets_its_best_offer_and_a_blank_one_is_no_household(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", 41)
    people = customers(300)
    people.loc[:19, "home"] = None
    people.loc[200:, "home"] = "a tower block"  # larger than a part
    (tmp_path / "nobody.csv").write_text("id\n")
    workspace, scores = company(tmp_path, people, one_per="home", suppress=[{"path": "nobody.csv"}])
    funnel = run(workspace).outlook["products"]["a"]["funnel"]
    best = (
        scores.merge(people.assign(home=people.home.fillna("#" + people.id)))
        .sort_values("value")
        .groupby("home")
        .last()
    )
    sent = offers(workspace)
    assert set(zip(sent.customer, sent["product"], sent.channel, strict=True)) == set(
        zip(best.id, best["product"], best.channel, strict=True)
    )
    assert funnel["another of the household was chosen"] == 300 - len(best)
    passed_over = min(set(people.id) - set(best.id))
    assert workspace.why("march", passed_over).products["b"] == "another of the household was chosen"


def test_arms_are_drawn_by_household_and_the_limits_are_filled(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", 700)
    people = customers(3000)
    keys = {"one_per": "home", "control": 0.2, "explore": 0.1, "offers_per_customer": 2, "budget": 15}
    workspace, _ = company(tmp_path, people, **keys)
    outlook = run(workspace).outlook
    assert 14.95 < outlook["cost"] <= 15 + 1e-9
    assert outlook["gap"] < 0.001
    assert outlook["baselines"]["separate_lists"] < outlook["optimised_value"]
    planned = offers(workspace).merge(people, left_on="customer", right_on="id")
    assert planned.groupby("home").customer.nunique().max() == 1
    assert planned.unit.nunique() == planned.home.nunique() == people.home.nunique()
    fates = pd.read_parquet(tmp_path / "lists" / "march" / "ledger" / "audience.parquet")
    arms = fates.merge(people, left_on="customer", right_on="id").groupby("home").arm
    assert arms.nunique().max() == 1
    np.testing.assert_allclose(np.bincount(arms.first()) / arms.ngroups, [0.72, 0.1, 0.18], atol=0.035)
    explored = planned[planned.arm == "explore"]
    assert explored.home.is_unique
    np.testing.assert_allclose(explored.draw_probability, 0.1 / 4 / explored.home.map(people.home.value_counts()))


def fresh_table(workspace):
    """Some customers have a row for each of two channels, some have responded, and one row has no id."""
    table = contacts(600, seed=5)
    table = pd.concat([table, table[:50].assign(channel="email", income=2.0, y="no"), table[:1].assign(id=None)])
    save(table.assign(nickname="dear " + table.id), workspace.path / "fresh.csv")
    return workspace.path / "fresh.csv"


def test_a_campaign_on_a_table_makes_the_offers_of_a_list(built, monkeypatch):
    monkeypatch.setattr(partitions, "PART_CUSTOMERS", 250)
    edit_product(built, margin=1000, cutoff={"top": 200})
    listed = read(built.target_list("offer", table=fresh_table(built), date=DAY, out=built.path / "list.csv").path)
    write_yaml(
        built.path / "campaigns" / "july.yaml", {"date": DAY, "table": "fresh.csv", "control": 0, "keep": "nickname"}
    )
    result = built.campaign("july")
    sent, columns = pd.concat(map(read, result.lists)), ["id", "channel", "probability", "reasons"]
    assert len(sent.merge(listed, on=columns)) == len(sent) == 200
    assert sent.nickname.equals("dear " + sent.id)
    assert (
        result.outlook["products"]["offer"]["funnel"]["already responded"] == (contacts(600, seed=5).y == "yes").sum()
    )
    low, high = result.outlook["sales_range"]
    assert low < result.outlook["expected_sales"] < high
    assert result.outlook["profit_range"] == pytest.approx((1000 * low, 1000 * high))
    assert f"{low:,.0f} to {high:,.0f}" in result.verdict

    edit_yaml(built.path / "campaigns" / "july.yaml", audience="regoin = 1")
    assert [found for found in built.check().findings if "regoin" in str(found)]


def test_a_committed_list_is_the_same_list_less_its_controls(built):
    options = {"table": fresh_table(built), "top": 300, "keep": ["nickname"]}
    plain = read(built.target_list("offer", out=built.path / "plain.csv", **options).path)
    result = built.target_list("offer", out=built.path / "sent.csv", commit="first", **options)
    sent, held = read(result.path), read(built.path / "lists" / "first" / "control" / "held_out.csv")
    assert 15 < len(held) == result.controls < 45
    expected = plain[~plain.id.isin(held.id)].reset_index(drop=True)
    pd.testing.assert_frame_equal(sent.drop(columns="rank"), expected.drop(columns="rank"))
    assert result.expected_responses == pytest.approx(sent.probability.astype(float).sum())
    assert built.why("first", held.id[0]).arm == "control"

    later = built.target_list("offer", out=built.path / "later.csv", **options)
    assert later.left_off["a control of an earlier campaign"] == len(held)
    save(sent[["id"]][:3], built.path / "late.csv")
    write_yaml(built.path / "propensity.yaml", {"opt_outs": {"path": "late.csv"}})
    built.recheck("first")
    assert read(result.path).drop(columns="rank").equals(sent[3:].drop(columns="rank").reset_index(drop=True))

    again = command(
        "-C",
        built.path,
        "list",
        "offer",
        "--table",
        options["table"],
        "--out",
        built.path / "x.csv",
        "--commit",
        "first",
    )
    assert "never overwritten" in again.output


def test_products_from_a_table_and_from_logs_share_a_campaign(unruled):
    people = pd.read_csv(unruled.path / "traits.csv").assign(wealth=np.random.default_rng(0).normal(size=1500).round(3))
    bought = np.random.default_rng(1).random(1500) < 1 / (1 + np.exp(2 - people.wealth))
    save(people[["id", "wealth"]].assign(y=bought), unruled.path / "past.csv")
    save(people[["id", "wealth"]][:500], unruled.path / "fresh.csv")
    product = {"table": {"path": "past.csv", "target": "y"}, "margin": 1000, "cutoff": {"share": 1}}
    write_yaml(unruled.path / "products" / "loan.yaml", product)
    unruled.build("loan")
    write_yaml(unruled.path / "campaigns" / "july.yaml", {"date": DAY, "table": "fresh.csv", "control": 0})
    unruled.campaign("july")
    sent = offers(unruled, "july").set_index("customer")
    sources = {"offer": {}, "loan": {"table": unruled.path / "fresh.csv"}}
    scores = pd.concat(
        pd.read_parquet(unruled.score(name, date=DAY, **source).path) for name, source in sources.items()
    )
    best = scores[scores.id.isin(people.id[:500])].groupby("id").probability.max()
    np.testing.assert_allclose(sent.probability.sort_index(), best)
    assert sent["product"].value_counts().min() > 50


def test_sales_that_need_no_contact_are_not_called_profit(unruled):
    edit_product(unruled, contacts="none")
    write_yaml(unruled.path / "campaigns" / "july.yaml", {"date": DAY})
    scores = pd.DataFrame({"id": pd.read_csv(unruled.path / "traits.csv").id, "product": "offer", "channel": "sms"})
    save(scores.assign(probability=0.1), unruled.path / "scores.csv")
    result = unruled.campaign("july", scores=unruled.path / "scores.csv")
    assert "would happen anyway" in result.verdict
    assert "profit" not in result.verdict
    assert "profit over" not in result.report.read_text()
    assert unruled.target_list(
        "offer", date=DAY, scores=unruled.path / "scores.csv", out=unruled.path / "list.csv"
    ).buys_anyway
