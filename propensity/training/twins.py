"""Features that repeat others, because the product is any purchase and its history is the company's."""

from propensity.dataset.sample import Dataset


def twins(dataset: Dataset) -> dict[str, str]:
    """Each with the reason to drop it. Kept, it would split the importance, and give one reason twice."""
    repeats = {}
    for name in dataset.kinds:
        twin = "all_" + name.removeprefix("product_")
        if (
            name.startswith("product_")
            and twin in dataset.kinds
            and dataset.features[name].equals(dataset.features[twin])
        ):
            repeats[name] = f"the same as {twin}"
    return repeats
