"""Opening every file under a folder, as someone would who doubts that a customer is gone."""

import json
import zipfile

import pyarrow.parquet as pq

from propensity.store.campaign_folder import checksum


def contents(path):
    if path.read_bytes()[:4] == b"PAR1":
        return str(pq.read_table(path).to_pydict()).encode() + path.read_bytes()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return path.read_bytes()


def files_with(folder, *words):
    """Hidden files too."""
    texts = {path: contents(path).lower() for path in folder.rglob("*") if path.is_file()}
    holders = [path for path, text in texts.items() if any(word.lower().encode() in text for word in words)]
    return {path.relative_to(folder).as_posix() for path in holders}


def altered_files(folder):
    recorded = json.loads((folder / "manifest.json").read_bytes())["files"]
    return [file for file, digest in recorded.items() if checksum(folder / file) != digest]
