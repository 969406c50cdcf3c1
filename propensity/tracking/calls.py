"""Calls of MLflow's client, in the forms that every kind of registry answers."""

from collections.abc import Callable, Iterator
from typing import Any


def every_page(search: Callable[..., Any], *arguments: Any) -> list[Any]:
    page = search(*arguments)
    results = list(page)
    while page.token:
        page = search(*arguments, page_token=page.token)
        results += page
    return results


def succeeds(call: Callable[[], Any], unless: tuple[str, ...]) -> bool:
    """False if MLflow answers with one of these error codes."""
    from mlflow.exceptions import MlflowException

    try:
        call()
    except MlflowException as error:
        if error.error_code not in unless:
            raise
        return False
    return True


def created(create: Callable[[], Any]) -> bool:
    return succeeds(create, unless=("RESOURCE_ALREADY_EXISTS", "ALREADY_EXISTS"))


def is_registered(client: Any, name: str) -> bool:
    return succeeds(lambda: client.get_registered_model(name), unless=("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"))


def registered_versions(client: Any, name: str) -> Iterator[Any]:
    """Newest first. Unity Catalog searches by name alone, and leaves the tags out of what it finds."""
    quoted = f'"{name}"' if "'" in name else f"'{name}'"
    listed = every_page(client.search_model_versions, f"name = {quoted}")
    for number in sorted((int(version.version) for version in listed), reverse=True):
        yield client.get_model_version(name, str(number))
