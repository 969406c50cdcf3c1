"""Where a workspace may hold a customer: in files that we wrote, and in the user's own sources."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from propensity.specs.campaign import Campaign
from propensity.specs.data import OptOuts
from propensity.specs.errors import InputError
from propensity.specs.source import Place, Source
from propensity.store.campaign_folder import DamagedManifestError, StoredCampaign, read_campaign
from propensity.store.layout import Layout
from propensity.store.lists import campaign_folders
from propensity.store.outputs import written_outputs
from propensity.tables import listing
from propensity.tables.atomic import is_not_draft
from propensity.tables.files import file_label, source_files
from propensity.tables.formats import TABLE_SUFFIXES

Naming = Sequence[str]  # the columns that make up an id
ROW_NUMBER = "row"  # what stands in for the id of a table that has none


def _places_in(settings: object) -> Iterator[Place]:
    if isinstance(settings, Place):
        yield settings
    if isinstance(settings, BaseModel):
        settings = [value for _, value in settings]
    if isinstance(settings, list):
        for item in settings:
            yield from _places_in(item)


def files_under(path: Path) -> Iterator[Path]:
    """A file itself, or all in a folder, less the drafts of running commands."""
    if path.is_file():
        yield path
    for folder, names in listing.walk(path, is_not_draft, follow_links=True):
        yield from (folder / name for name in names)


class Inventory:
    """A file that a spec reads is the user's, even if we wrote it: it may be a list of whom not to contact."""

    def __init__(self, layout: Layout, committed: list[StoredCampaign]) -> None:
        self.layout, self.committed = layout, committed
        names = layout.product_names() if layout.spec_files("products") or layout.company.holdings else []
        self._products = [layout.product_terms(name) for name in names]
        self.outputs = written_outputs(layout)

    @cached_property
    def listed(self) -> list[StoredCampaign]:
        """The drafts in lists/, and the copies of committed campaigns."""
        campaigns = []
        for folder in campaign_folders(self.layout):
            with suppress(DamagedManifestError):  # its files are then cleaned one by one
                campaigns.append(read_campaign(folder, self.layout.root))
        return list(filter(None, campaigns))

    @cached_property
    def namings(self) -> list[Naming]:
        """Every name that the customer id has here."""
        namings = [
            self.layout.company.customer_id,
        ]
        namings += [[product.table.id] for product in self._products if product.table and product.table.id]
        namings += [campaign.record.customer_id for campaign in (*self.committed, *self.listed)]
        return list(dict.fromkeys(tuple(naming) for naming in namings if naming))

    @cached_property
    def sources(self) -> list[Place]:
        layout = self.layout
        specs = [layout.company, *layout.feature_tables.values(), *self._products]
        specs += [layout.campaign(name) for name in layout.spec_files("campaigns")]
        specs += [Campaign.model_validate(campaign.record.spec) for campaign in self.committed]
        # The copy of a DataFrame that a committed list keeps is ours to clean.
        places = (place for place in _places_in(specs) if not place.is_frame)
        return list({place.model_dump_json(): place for place in places}.values())

    def files_of(self, source: Place) -> list[Path]:
        with suppress(InputError):  # a file that is gone holds nobody
            return source_files(source.path, self.layout.root) if source.path else []
        return []

    def namings_of(self, source: Place) -> list[Naming]:
        return [source.id] if isinstance(source, OptOuts) and source.id else self.namings

    @cached_property
    def source_files(self) -> set[Path]:
        return {file.resolve() for source in self.sources for file in self.files_of(source)}

    @cached_property
    def written(self) -> dict[Path, list[Naming]]:
        """Scores, lists and datasets, with what their id may be called. Releases before this one recorded none."""
        folders = self.layout.scores, self.layout.lists
        files = {file.resolve(): self.namings for folder in folders for file in files_under(folder)}
        for output in self.outputs:
            # Without an id, rows are known by their number, and row 7 is not customer 7.
            namings: list[Naming] = [] if output.ids == [ROW_NUMBER] else [output.ids]
            parts = [file for file in files_under(output.path) if file.suffix.lower() in TABLE_SUFFIXES]
            files |= {file.resolve(): [*namings, *self.namings] for file in parts}
        return {file: namings for file, namings in files.items() if file not in self.source_files}

    @cached_property
    def other_tables(self) -> list[Source]:
        """Those in the workspace that no spec names, such as a file that was scored; and campaigns' files of scores."""
        layout, files = self.layout, []
        ours = {layout.ledger, layout.models, layout.reports, layout.root / "mlruns"}
        for parent, folders, names in os.walk(layout.root):
            folders[:] = sorted(name for name in folders if name[0] != "." and Path(parent, name) not in ours)
            files += [Path(parent, name) for name in sorted(names) if Path(name).suffix.lower() in TABLE_SUFFIXES]
        for campaign in self.committed:
            files += self.files_of(Source.model_validate(campaign.record.scores)) if campaign.record.scores else []
        known = self.source_files | self.written.keys()
        unnamed = [file for file in dict.fromkeys(files) if file.resolve() not in known]
        return [Source.model_construct(path=file_label(file, layout.root)) for file in unnamed]
