"""The parts of LightAutoML that we use, imported without its notices about text and image extras."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import numpy as np

from propensity.specs.errors import InputError

OPENMP_ADVICE = {
    "darwin": "Run `brew install libomp`",
    "win32": "Install Microsoft's Visual C++ Redistributable",
    "linux": "Install libgomp (`apt-get install libgomp1` or `dnf install libgomp`)",
}


@contextmanager
def _needing_a_whole_install() -> Iterator[None]:
    """Our wheel does not bring LightAutoML, and LightGBM's do not bring the OpenMP library that they are linked to."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != "lightautoml":
            raise
        raise InputError(
            "LightAutoML, which trains the models, is not installed. "
            "Run `pip install --no-deps lightautoml==0.4.2`, then build again."
        ) from error
    except OSError as error:
        # Windows names only the library that it was asked for, not the one that is missing.
        if not any(library in str(error) for library in ("libomp", "libgomp", "lib_lightgbm.dll")):
            raise
        advice = OPENMP_ADVICE.get(sys.platform, "Install it")
        raise InputError(
            f"LightGBM cannot start, because this computer lacks the OpenMP library. {advice}, then build again."
        ) from error


# Leaving errstate undoes its call of np.seterr, which would hide numerical faults in the whole process.
with warnings.catch_warnings(), redirect_stdout(io.StringIO()), np.errstate(), _needing_a_whole_install():
    warnings.simplefilter("ignore")
    from lightautoml.automl.base import AutoML
    from lightautoml.automl.blend import WeightedBlender
    from lightautoml.dataset.roles import NumericRole
    from lightautoml.ml_algo.base import TabularMLAlgo
    from lightautoml.pipelines.ml.base import MLPipeline
    from lightautoml.reader.base import PandasToPandasReader
    from lightautoml.tasks import Task

__all__ = [
    "AutoML",
    "MLPipeline",
    "NumericRole",
    "PandasToPandasReader",
    "TabularMLAlgo",
    "Task",
    "WeightedBlender",
]
