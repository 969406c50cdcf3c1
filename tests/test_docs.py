"""The manual agrees with the specs and the command line, and its links lead somewhere."""

import re
from pathlib import Path
from typing import get_args

import pytest
import yaml
from typer.main import get_command

from propensity.cli.main import app
from propensity.specs.campaign import Campaign
from propensity.specs.company import Company
from propensity.specs.data import FeatureTable
from propensity.specs.deployment import Deployment
from propensity.specs.fields import Spec
from propensity.specs.product import Product
from propensity.specs.source import Source

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)
SECTIONS = {
    "products/NAME.yaml": Product,
    "propensity.yaml": Company,
    "features/NAME.yaml": FeatureTable,
    "campaigns/NAME.yaml": Campaign,
    "Sources": Source,
}
# The options that commands.md describes once, for every command.
SHARED_OPTIONS = {"--help", "--json", "--separator", "--decimal", "--encoding", "--date-format", "--sheet"}
# These also show the options of the scripts in benchmarks/.
PAGES_WITH_SCRIPTS = {"benchmarks.md", "sizing.md"}


def read(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def prose(page):
    return FENCED.sub("", read(page))


def section(page, heading):
    return prose(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]


def code_spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", text)]


def words_in_code(text):
    return set(re.findall(r"\w+", " ".join(code_spans(text))))


def specs_within(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Spec):
        yield annotation
    for argument in get_args(annotation):
        yield from specs_within(argument)


def keys_of(spec):
    """Its keys at any depth, with the class that has each."""
    for key, field in spec.model_fields.items():
        yield spec, key
        for inner in specs_within(field.annotation):
            yield from keys_of(inner)


def commands_of(group, parents=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_of(command, (*parents, name))
        else:
            names = {option for parameter in command.params for option in parameter.opts}
            yield " ".join((*parents, name)), {option for option in names if option.startswith("--")} | {"--help"}


COMMANDS = dict(commands_of(get_command(app)))


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def command_of(usage):
    return next((name for name in COMMANDS if f"{usage} ".startswith(f"{name} ")), None)


@pytest.mark.parametrize("heading", SECTIONS)
def test_every_key_is_documented(heading):
    documented = words_in_code(section("specs.md", heading) + section("specs.md", "Sources"))
    if heading == "propensity.yaml":  # `customers` takes a feature table's keys
        documented |= words_in_code(section("specs.md", "features/NAME.yaml"))
        documented |= words_in_code(section("production.md", "Argo Workflows")) & set(Deployment.model_fields)
    if heading == "products/NAME.yaml":
        documented |= words_in_code(section("specs.md", "propensity.yaml").split("### Logs")[1])
    if heading == "campaigns/NAME.yaml":  # `suppress` takes the keys of `opt_outs`
        documented |= words_in_code(re.search(r"\| `opt_outs` .*", read("specs.md")).group())
    assert {key for _, key in keys_of(SECTIONS[heading])} - documented == set()


@pytest.mark.parametrize("heading", SECTIONS)
def test_every_documented_key_exists(heading):
    first_cells = re.findall(r"^\| (`[a-z_.]+`(?:, `[a-z_.]+`)*) \|", section("specs.md", heading), re.MULTILINE)
    documented = words_in_code(" ".join(first_cells))
    assert documented
    assert documented - {key for _, key in keys_of(SECTIONS[heading])} == set()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_documented(name):
    usages = [span for span in code_spans(prose("commands.md")) if command_of(span) == name]
    assert usages
    described = read("collaborative-filtering.md") if name.startswith("cf ") else " ".join(usages)
    assert COMMANDS[name] - SHARED_OPTIONS - options_in(described) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_that_a_page_shows_exists(page):
    scripts = "".join(text for language, text in FENCED.findall(read(page)) if language == "sh")
    lines = [line.split(" #")[0] for line in scripts.replace("\\\n", " ").splitlines()]
    spans = code_spans(prose(page))
    for line in lines + spans:
        if called := re.match(r"propensity (?:-C \S+ )?([a-z].*)", line):
            assert command_of(called[1]) or called[1] in get_command(app).commands, line
            spans.append(called[1])
    every_option = set().union(*COMMANDS.values())
    for span in spans:
        is_bare_option = span.startswith("--") and page.name not in PAGES_WITH_SCRIPTS
        if is_bare_option or command_of(span):
            assert options_in(span) <= COMMANDS.get(command_of(span), every_option), span


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_yaml_examples_begin_with_real_keys(page):
    keys = {key for spec in SECTIONS.values() for _, key in keys_of(spec)}
    for language, text in FENCED.findall(read(page)):
        if language == "yaml":
            assert set(yaml.safe_load(text)) <= keys, text


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for link in links_of(page):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_lists_every_page():
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} - set(links_of(PAGES[0])) == set()
