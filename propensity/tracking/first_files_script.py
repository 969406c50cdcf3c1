"""Makes the files that `registry/first_files.py` asks for. Run by its path, it loads nothing else of ours."""

import os
import sys
from pathlib import Path


def make(path: Path) -> None:
    if path.suffix == ".js":
        import vl_convert

        path.write_bytes(vl_convert.javascript_bundle().encode())  # type: ignore[call-arg]
    else:
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # it starts at import
        from mlflow import MlflowClient

        address = f"sqlite:///{path.as_posix()}"
        MlflowClient(address, address)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        make(Path(argument))
