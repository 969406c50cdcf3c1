"""The methods by name, for users, blends and saved files. Each one's libraries are imported only when it is asked for."""

from importlib import import_module
from typing import Any

from propensity.specs.errors import InputError, suggestion
from propensity.specs.loading import validate

CLASSES = {
    "means": "means.Means",
    "item-knn": "item_knn.ItemKnn",
    "svd": "svd.Svd",
    "nmf": "machines.NonNegativeFactors",
    "mf": "machines.BiasedFactors",
    "svdpp": "machines.SvdPlusPlus",
    "fm": "machines.FactorisationMachine",
    "als": "als.Als",
    "bpr": "bpr.Bpr",
    "lmf": "lmf.LogisticFactors",
    "ease": "ease.Ease",
    "neural": "neural.Neural",
    "popular": "popular.Popular",
    "blend": "blend.MethodBlend",
}


def create(name: str, seed: int, settings: dict[str, Any]) -> Any:
    """An unfitted method. `settings` win over those that follow the name."""
    settings = dict(settings)
    given, _, written = name.partition(":")
    kind = given.strip().lower()
    if kind not in CLASSES:
        raise InputError(f'There is no method "{given}". {suggestion(kind, CLASSES)}')
    for setting in filter(str.strip, written.split(",")):
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f'Method "{name}": "{setting}" has no value. Write {kind}:NAME=VALUE,NAME=VALUE.')
        settings.setdefault(key.strip(), value.strip())
    module, class_name = CLASSES[kind].split(".")
    method = getattr(import_module(f"propensity.affinity.methods.{module}"), class_name)
    return method(kind, validate(method.Options, settings, f'Method "{kind}"'), seed)
