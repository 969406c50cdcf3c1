"""YAML as people type it."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from propensity import InputError
from propensity.specs.loading import Document, inline
from propensity.specs.product import Product
from propensity.store.layout import Layout, check_name

TABLE = "table: {path: a.csv, target: y}\n"


def parse(folder, text, spec=Product):
    (folder / "spec.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    return Document(folder / "spec.yaml", "spec.yaml").parse(spec)


def test_words_and_codes_stay_as_typed(tmp_path):
    product = parse(
        tmp_path, "table:\n\tpath: a.csv\n\ttarget: no\n\tpositive: yes\nexclude: [007, on, 1.10]\nTitle: “Hi”\n"
    )
    assert (product.table.target, product.table.positive) == ("no", "yes")
    assert (product.exclude, product.title) == (["007", "on", "1.10"], "Hi")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_as_windows_saves_it(tmp_path, encoding):
    assert parse(tmp_path, (TABLE + "title: Größe\n").replace("\n", "\r\n").encode(encoding)).title == "Größe"


@pytest.mark.parametrize(
    ("typed", "key", "value"),
    [
        ("recall: 85%", "recall", 0.85),
        ("recall: 0,85", "recall", 0.85),
        ("top: 10,000", "top", 10_000),
        ("profit: Yes", "profit", True),
    ],
)
def test_numbers_as_typed(tmp_path, typed, key, value):
    assert getattr(parse(tmp_path, f"{TABLE}exclude: one\nchannels:\ncutoff:\n  {typed}\n").cutoff, key) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE + "cutoff:\n  recal: 0.9\n", 'line 3: "cutoff.recal" is not a known key. Did you mean "recall"'),
        (TABLE + "exclude: [a]\nexclude: [b]\n", 'line 3: "exclude" is already set on line 2'),
        (TABLE + "cutoff: 0.9\n", 'line 2: "cutoff" should hold keys'),
        (TABLE + "cutoff: {recall: high}\n", "should be a valid number"),
        (TABLE + "margin: 1,234\n", "could mean 1234 or 1.234"),
        (TABLE + "calibration: isotonik\n", 'Did you mean "isotonic"'),
        (TABLE + "title: a: b\n", "line 2: this is not valid YAML"),
        ("table: {path: a.csv}\n", '"table.target" is missing'),
        ("- a\n", "key: value"),
        ("a: " + "[" * 5000, "nests deeper"),
        ("a: &a [*a]\n", "nests deeper"),
        (
            "a: &a [1,1,1,1,1,1,1,1]\n"
            + "".join(f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)),
            "more than 100,000",
        ),
        ("#" * 1_000_001, "larger than"),
    ],
    ids=range(13),
)
def test_faults_name_the_line_and_the_key(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        parse(tmp_path, text)


def test_a_product_named_no_takes_the_defaults_it_leaves_out(tmp_path):
    (tmp_path / "products").mkdir()
    (tmp_path / "products" / "no.yml").write_text(TABLE + "margin: 2\n")
    (tmp_path / "propensity.yaml").write_text("product_defaults: {margin: 1, cutoff: {top: 5}}\n")
    product = Layout(tmp_path).product("no")
    assert (product.margin, product.cutoff.top) == (2, 5)


@pytest.mark.parametrize("name", ["../x", "a/b", "a\\b", "..", ".hidden", "C:x", "nul", "campaigns", ""])
def test_a_name_cannot_leave_the_workspace(name):
    with pytest.raises(InputError):
        check_name(name, "product")


@given(st.text(st.characters(exclude_categories=["C", "Z"]) | st.just(" "), min_size=1).map(str.strip).filter(bool))
def test_what_we_write_reads_back(tmp_path_factory, name):
    assert parse(tmp_path_factory.mktemp("spec"), f"{TABLE}exclude: {inline([name])}\n").exclude == [name]


PIECES = [
    "table", "cutoff", "recall", "path", "types", "split", "oot_dates", "top", "exclude", ": ", "\n", "  ", "\t", "- ",
    "{", "}", "[", "]", ",", "'", "%", "1", "1e999", "2025-13-01", "&a ", "*a", "? ",
    "!!python/name:os.system ", "\0", "~", TABLE,
]  # fmt: skip


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join) | st.binary(max_size=20))
def test_any_text_gives_a_spec_or_a_clear_error(tmp_path_factory, text):
    with suppress(InputError):
        assert isinstance(parse(tmp_path_factory.mktemp("spec"), text), Product)
