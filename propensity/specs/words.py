"""What reports and messages call a model's outcome. Someone who leaves is no buyer, and their leaving is no sale."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Words:
    """Each field is named after its word for `goal: buy`."""

    sale: str = "sale"
    sales: str = "sales"
    extra_sales: str = "extra sales"
    buyer: str = "buyer"
    buyers: str = "buyers"
    non_buyer: str = "non-buyer"
    responders: str = "responders"
    response: str = "response"
    responses: str = "responses"
    buy: str = "buy"
    buys: str = "buys"
    buying: str = "buying"
    bought: str = "bought"
    sold: str = "sold"
    # What a list does with the outcomes that are on it.
    keep: str = "keep"
    keeps: str = "keeps"
    kept: str = "kept"


WORDS = {
    "buy": Words(),
    "lapse": Words(
        sale="lapse",
        sales="lapses",
        extra_sales="saved customers",
        buyer="leaver",
        buyers="leavers",
        non_buyer="stayer",
        responders="leavers",
        response="lapse rate",
        responses="lapses",
        buy="lapse",
        buys="lapses",
        buying="lapsing",
        bought="lapsed",
        sold="lapsed",
        keep="find",
        keeps="finds",
        kept="found",
    ),
}
