import pytest

from propensity.reporting.verdict import money


@pytest.mark.parametrize(
    ("value", "currency", "shown"),
    [
        (1250.4, "EUR", "1,250 EUR"),
        (-12.5, "€", "-€12.50"),
        (0.04, "R$", "R$0.04"),
        (0.0035, "kr", "0.0035 kr"),
        (0.5, None, "0.50"),
        (40, None, "40"),
        (-1e-9, "£", "£0"),
        (None, "EUR", "–"),
    ],
)
def test_money_is_shown_in_the_companys_currency(value, currency, shown):
    assert money(value, currency) == shown
