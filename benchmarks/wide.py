"""The wide table in more detail than `targets.py wide`: several draws of it, and the other commands' times.

    python benchmarks/wide.py [--draws 1]

The tables to score need 6 GB of disk.
"""

import argparse
import tempfile
from pathlib import Path

from measure import COMMAND, propensity, report, timed
from targets import TABLES, Trial


def main(folder: Path, draws: int) -> None:
    figures = {}
    for draw in reversed([1, *range(3, draws + 2)]):  # the fresh rows are draw 2
        trial = Trial(TABLES["wide"], folder, draw=draw)
        workspace = folder / f"draw{draw}"
        figures[f"build, draw {draw}"] = trial.build(workspace)
    large = trial.copies_of_fresh("large.parquet")
    runs = {
        "score": ["score", "--table", large],
        "score in 3 channels": ["score", "--table", trial.copies_of_fresh("no_channel.parquet", ("channel",))],
        "score, a tenth of the rows": ["score", "--table", trial.fresh],
        "list, top tenth": ["list", "train", "--share", 0.1, "--table", large],
    }
    figures |= {name: trial.median_run(workspace, *arguments) for name, arguments in runs.items()}
    figures["build, nothing changed"] = {"seconds": propensity("-C", workspace, "build").seconds}
    figures["--help"] = {"seconds": timed(COMMAND, "--help").seconds}
    report({"table": trial.description, **figures})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1, help="how many training tables to draw")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), options.draws)
