"""Where things are in a workspace, and its specs."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from propensity.specs.campaign import Campaign
from propensity.specs.company import Company
from propensity.specs.data import FeatureTable
from propensity.specs.errors import InputError, suggestion
from propensity.specs.loading import Document
from propensity.specs.product import Product
from propensity.tables import listing

COMPANY_FILE = "propensity.yaml"
LOG_KEYS = ("codes", "like", "response_days", "repeat_after_days")
LAPSE_KEYS = ("active_days", "save_rate")
# A default for one of these means something else, or nothing, under another goal.
GOAL_KEYS = (*LOG_KEYS, *LAPSE_KEYS, "goal", "contacts", "margin", "objective")
MAX_NAME_BYTES = 200
_RESERVED = re.compile(r"(?i)con|prn|aux|nul|com\d|lpt\d|campaigns|index\.html")


def check_name(name: str, kind: str) -> str:
    """A name becomes a file and a folder, on any system, inside the workspace."""
    fits = re.fullmatch(r'[^\x00-\x1f/\\:*?"<>|. ]([^\x00-\x1f/\\:*?"<>|]*[^\x00-\x1f/\\:*?"<>|. ])?', name)
    if not fits or _RESERVED.fullmatch(name) or len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(f'"{name}" cannot be the name of a {kind}. Use letters, digits, - and _, as in "deposit".')
    return name


class Layout:
    """Made anew for each command, so that it reads the specs as they are now."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.models, self.lists, self.scores = root / "models", root / "lists", root / "scores"
        self.ledger = root / "ledger"
        self.reports, self.cache = root / "reports", root / ".cache"

    def spec_files(self, folder: str) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for path in listing.children(self.root / folder):
            if path.suffix.lower() in (".yaml", ".yml") and files.setdefault(path.stem, path) != path:
                raise InputError(f"{folder}: has both {files[path.stem].name} and {path.name}. Keep one.")
        return files

    def document(self, path: Path) -> Document:
        return Document(path, path.relative_to(self.root).as_posix())

    @cached_property
    def company(self) -> Company:
        path = self.root / COMPANY_FILE
        return self.document(path).parse(Company) if listing.is_file(path) else Company()

    @cached_property
    def _product_files(self) -> dict[str, Path]:
        return self.spec_files("products")

    @property
    def _held(self) -> list[str]:
        return self.company.holdings.products if self.company.holdings else []

    def product_names(self, wanted: tuple[str, ...] = ()) -> list[str]:
        """The named products, or all of them."""
        known = list(dict.fromkeys([*self._product_files, *self._held]))
        if not known:
            raise InputError(
                f"{self.root}: has no products/NAME.yaml. Go to a workspace, name one with -C, or make one with "
                "`propensity init DIR --table FILE --target COLUMN`. With logs, run `propensity products add`."
            )
        for name in wanted:
            if name not in known:
                raise InputError(f'There is no product "{name}" in products/. {suggestion(name, known)}')
        return list(dict.fromkeys(wanted)) or known

    def product_terms(self, name: str) -> Product:
        """Enough for a campaign on scores made elsewhere, which needs no data to learn from."""
        self.product_names((name,))
        check_name(name, "product")
        document = (
            self.document(self._product_files[name]) if name in self._product_files else Document(None, COMPANY_FILE)
        )
        if self.company.holdings and name in self._held:
            source = self.company.holdings.model_dump(exclude_unset=True, exclude={"products"})
            document.inherit(
                {"table": source | {"target": name, "other_products": [other for other in self._held if other != name]}}
            )
        document.inherit(self._defaults_for(document.settings))
        if document.settings.get("goal") == "lapse":
            document.inherit({"contacts": "none"})
        for log in ("contacts", "purchases"):
            override, shared = document.settings.get(log), getattr(self.company, log)
            if "table" in document.settings or override in ("none", "None", "NONE"):
                document.settings.pop(log, None)
            elif shared and (
                override is None or (isinstance(override, dict) and not override.keys() & {"path", "url", "bd_name"})
            ):
                # Without a place of its own, an override changes only the keys that it has.
                document.settings[log] = shared.model_dump(exclude_unset=True) | (override or {})
        product = document.parse(Product)
        if product.table and (unused := sorted(product.model_fields_set & set(LOG_KEYS))):
            raise InputError(
                f"{self.where(name)}: `{unused[0]}:` is for products built from logs, and this one has `table:`. "
                "Remove it; to leave rows out, use `where:` under `table:`."
            )
        return product

    def _defaults_for(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Those of `product_defaults` that make sense for a product with these settings."""
        defaults = {key.lower(): value for key, value in self.company.product_defaults.items()}
        usual_goal = defaults.get("goal") or "buy"
        goal = settings.get("goal") or ("buy" if "table" in settings else usual_goal)
        skipped = set(LOG_KEYS if "table" in settings else ())
        if goal != usual_goal:
            skipped |= set(GOAL_KEYS)
            if isinstance(defaults.get("cutoff"), dict) and "profit" in defaults["cutoff"]:
                skipped.add("cutoff")
        if goal == "lapse":
            skipped -= set(LAPSE_KEYS)
        else:
            skipped |= set(LAPSE_KEYS)
        if settings.get("objective") == "uplift":
            skipped.add("save_rate")
        return {key: value for key, value in defaults.items() if key not in skipped}

    def product(self, name: str) -> Product:
        product = self.product_terms(name)
        if not product.table and not (product.purchases and self.company.customer_id):
            raise InputError(
                f"{self.where(name)}: has nothing to learn from. Add `table:` here, or put `customer_id:` and "
                f"`purchases:` in {COMPANY_FILE}."
            )
        if product.is_valued_by_spend and not (product.purchases and product.purchases.amount):
            remedy = "A table has none, so" if product.table else "Add `amount:` under `purchases:`, or"
            raise InputError(
                f"{self.where(name)}: `share_of_spend` is learnt from the amounts in a purchase log. {remedy} make "
                "`margin:` a number."
            )
        return product

    @cached_property
    def feature_tables(self) -> dict[str, FeatureTable]:
        tables: dict[str, FeatureTable] = {}
        for stem, path in self.spec_files("features").items():
            document = self.document(path)
            document.inherit({"name": stem, "primary_key": self.company.customer_id})
            table = document.parse(FeatureTable)
            if tables.setdefault(table.name, table) is not table:
                raise InputError(f'{document.name}: another feature table is named "{table.name}". Rename one.')
        return tables

    def campaign(self, name: str) -> Campaign:
        files = self.spec_files("campaigns")
        if check_name(name, "campaign") not in files:
            raise InputError(f"There is no campaigns/{name}.yaml. {suggestion(name, files)}")
        return self.document(files[name]).parse(Campaign)

    def where(self, name: str) -> str:
        return f"products/{self._product_files[name].name if name in self._product_files else name + '.yaml'}"
