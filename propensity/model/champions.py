"""The model that a product uses now."""

from propensity.model.cut_model import CutModel, make_cut_model
from propensity.model.files import load_model
from propensity.specs.product import Product
from propensity.store.layout import Layout
from propensity.store.models import Versions


def load_cut_model(layout: Layout, name: str, product: Product) -> CutModel:
    versions = Versions(layout, name)
    number = versions.require_champion()
    return make_cut_model(name, number, load_model(versions.path(number)), product, layout.company)
