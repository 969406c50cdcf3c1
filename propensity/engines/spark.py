"""Spark. The workspace must be at the same path on the driver and on every worker.

Whatever is kept is written as Parquet there. That cuts Spark's plans short, and survives the loss of a worker.
"""

import gc
import os
import pickle
import re
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from propensity.engines.base import Engine, Transform
from propensity.engines.failures import raise_if_explained
from propensity.engines.spark_dialect import for_spark
from propensity.specs.deployment import Spark
from propensity.specs.errors import InputError
from propensity.tables.atomic import scratch
from propensity.tables.parquet import Footer
from propensity.tables.table import BATCH_ROWS
from propensity.tables.threads import cores

# A command is a hundred statements or more, so what each costs before it reads a row matters as much as the rows do.
_MANY_STATEMENTS = {
    # Otherwise each command's session compiles the same code, and starts its Python workers, all over again.
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.codegen.cache.maxEntries": "2000",
    # Hadoop would put a checksum file beside each of ours, and start a process to set the permissions of each.
    "spark.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    # After every stage, the whole plan is written out for a web page that is turned off.
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.maxPlanStringLength": "0",
    # It derives every condition again for each new name of a column.
    "spark.sql.constraintPropagation.enabled": "false",
}
# Java would optimise Spark's planner, at more cost than all the planning. Loops over rows soon pass these counts.
_OPTIMISE_ONLY_THE_HOTTEST = (
    "-XX:Tier4InvocationThreshold=500000 -XX:Tier4MinInvocationThreshold=60000 "
    "-XX:Tier4CompileThreshold=1500000 -XX:Tier4BackEdgeThreshold=400000"
)


def start_session(settings: Spark) -> Any:
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise InputError(
            "propensity.yaml: `engine: spark` needs Java 17 and the spark extra: pip install '.[spark]'."
        ) from None
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # we pass only Arrow
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if running := SparkSession.getActiveSession():
        return running
    config = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
    config |= _MANY_STATEMENTS
    if not settings.master:
        config |= {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.memory": "4g",
            "spark.driver.extraJavaOptions": _OPTIMISE_ONLY_THE_HOTTEST,
            "spark.log.level": "FATAL",  # or Java's stack would come before our own message about a bad value
            "spark.sql.shuffle.partitions": str(2 * cores()),
        }
    builder = SparkSession.builder.appName("propensity").master(settings.master or f"local[{cores()}]")
    return builder.config(map={**config, **settings.config}).getOrCreate()


class SparkEngine(Engine):
    """A session of a local or remote Spark."""

    is_distributed = True

    def __init__(self, cache: Path, timezone: str, settings: Spark) -> None:
        super().__init__()
        # A session of our own, so that the user's keeps its views and its settings.
        self._spark = start_session(settings).newSession()
        from py4j.protocol import Py4JJavaError
        from pyspark.errors import PySparkException

        self.failure = (PySparkException, Py4JJavaError)
        for key, value in {
            "spark.sql.session.timeZone": timezone,
            "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
            "spark.sql.execution.arrow.maxRecordsPerBatch": str(BATCH_ROWS),
            "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
            "spark.sql.caseSensitive": "false",
            "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
            # A rule means the same whatever the cluster's settings are, and ${...} in it is only text.
            "spark.sql.ansi.enabled": "true",
            "spark.sql.legacy.timeParserPolicy": "CORRECTED",
            "spark.sql.variable.substitute": "false",
            "spark.sql.legacy.parquet.nanosAsLong": "true",
        }.items():
            self._spark.conf.set(key, value)
        self._cleanup = ExitStack()
        self._folder = self._cleanup.enter_context(scratch(cache))

    @contextmanager
    def _running(self) -> Iterator[None]:
        """A fault in the user's data that a worker finds reaches them as it would on one machine."""
        try:
            yield
        except self.failure as error:
            raise_if_explained(error, self._opened)
            raise

    def _frame(self, query: str) -> Any:
        return self._spark.sql(for_spark(query))

    def _named(self, label: str, frame: Any) -> str:
        frame.createTempView(name := self._name(label))
        return name

    def _alike_parquet(self, label: str, files: Sequence[Path], footer: Footer, partitioned_under: Path | None) -> str:
        options = {"basePath": str(partitioned_under)} if partitioned_under else {}
        paths = (re.sub(r"([*?\[\]{}\\])", r"\\\1", str(file)) for file in files)  # Spark takes every path for a glob
        # Left to find the columns itself, Spark would run a job.
        schema = pa.schema([field.with_type(_as_spark_reads(field.type)) for field in footer.schema])
        frame = self._spark.read.schema(self._spark_schema(schema)).options(**options).parquet(*paths)
        for field in footer.nanoseconds:
            frame = frame.withColumn(field.name, _from_nanoseconds(field))
        return self._named(label, frame)

    def catalogue(self, label: str, database: str, table: str) -> str:
        with self.blaming(f"{database}.{table}: is not in Spark's catalogue", "Check `bd_name:` and `table:`."):
            return self._named(
                label,
                self._spark.table(".".join(f"`{part.replace('`', '``')}`" for part in (*database.split("."), table))),
            )

    def table(self, label: str, rows: pa.Table) -> str:
        name = (folder := self.folder(label)).name
        pq.write_table(rows, folder / "part.parquet", store_schema=False)
        self._read_back(name, self._spark_schema(rows.schema))
        self._kept.append(name)
        return name

    @staticmethod
    def _spark_schema(schema: pa.Schema) -> Any:
        from pyspark.sql.pandas.types import from_arrow_schema

        return from_arrow_schema(schema, prefer_timestamp_ntz=True)

    def _read_back(self, name: str, schema: Any) -> None:
        self._spark.read.schema(schema).parquet(str(self._folder / name)).createTempView(name)

    def view(self, label: str, query: str) -> str:
        return self._named(label, self._frame(query))

    def _save(self, frame: Any, folder: Path, by: str | None = None) -> None:
        with self._running():
            (frame.repartition(by) if by else frame).write.parquet(str(folder), partitionBy=by)

    def write(self, query: str, folder: Path, by: str | None = None) -> None:
        self._save(self._frame(query), folder, by)

    def _store(self, name: str, query: str) -> None:
        self._save(frame := self._frame(query), self._folder / name)
        self._read_back(name, frame.schema)

    def _release(self, name: str) -> None:
        self._spark.catalog.dropTempView(name)
        shutil.rmtree(self._folder / name)

    def map(self, label: str, query: str, transform: Transform, schema: pa.Schema) -> str:
        frame = self._frame(query).mapInArrow(partial(_transformed, transform, schema), self._spark_schema(schema))
        self._save(frame, self._folder / (name := self._name(label)))
        self._read_back(name, frame.schema)
        self._kept.append(name)
        return name

    def stream[T](self, work: Callable[[int], T], numbers: Sequence[int]) -> list[T]:
        if list(numbers) in ([], [0]):  # so little is not worth a job
            return [work(number) for number in numbers]
        tasks = self._spark.range(0, len(numbers), 1, len(numbers))
        with self._running():
            results = tasks.mapInArrow(partial(_worked, work, numbers), "task long, result binary").collect()
        return [pickle.loads(row.result) for row in sorted(results)]

    def schema(self, relation: str) -> pa.Schema:
        from pyspark.sql.pandas.types import to_arrow_schema

        return to_arrow_schema(self._spark.table(relation).schema, timezone="UTC")

    def count(self, relation: str) -> int:
        if relation in self._kept:  # its files say, and that takes no job
            return sum(pq.read_metadata(file).num_rows for file in (self._folder / relation).glob("part*.parquet"))
        return super().count(relation)

    def fetch(self, query: str) -> pa.Table:
        with self._running():
            return self._frame(query).toArrow()

    def batches(self, query: str) -> Iterator[pa.Table]:
        """By way of files, whose names are in the query's order, so that the driver holds one batch at a time."""
        self.write(query, folder := self._folder / self._name("stream"))
        files = sorted(folder.glob("part-*"))
        yield pq.read_schema(files[0]).remove_metadata().empty_table()
        for file in files:
            yield from (pa.Table.from_batches([batch]) for batch in pq.ParquetFile(file).iter_batches(BATCH_ROWS))
        shutil.rmtree(folder)

    def close(self) -> None:
        self._cleanup.close()


def _as_spark_reads(stored: pa.DataType) -> pa.DataType:
    """Spark has no unsigned numbers and no nanoseconds, and takes a duration or a time of day for the count that is stored."""
    types = pa.types
    if types.is_dictionary(stored):
        return _as_spark_reads(stored.value_type)
    if types.is_unsigned_integer(stored):
        return {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20)}[stored.bit_width]
    if types.is_duration(stored) or types.is_time64(stored) or (types.is_timestamp(stored) and stored.unit == "ns"):
        return pa.int64()
    if types.is_null(stored) or types.is_time32(stored):
        return pa.int32()
    if types.is_decimal(stored):
        return pa.decimal128(min(stored.precision, 38), stored.scale)
    if types.is_date(stored):
        return pa.date32()
    if types.is_string_view(stored):
        return pa.string()
    if isinstance(stored, pa.BaseExtensionType):
        return _as_spark_reads(stored.storage_type)
    return pa.binary() if types.is_float16(stored) or types.is_binary_view(stored) else stored


def _from_nanoseconds(field: pa.Field) -> Any:
    from pyspark.sql.functions import expr

    count = f"(`{field.name.replace('`', '``')}` DIV 1000)"
    wall_clock = f"TIMESTAMP_NTZ '1970-01-01 00:00:00' + INTERVAL '0.000001' SECOND * {count}"
    return expr(f"timestamp_micros({count})" if field.type.tz else wall_clock)


@cache
def _spare_the_libraries() -> None:
    """A worker searches all its objects for cycles after each task, which takes longer than a small task does."""
    gc.collect()
    gc.freeze()


def _worked(
    work: Callable[[int], Any], numbers: Sequence[int], tasks: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for task in (task for batch in tasks for task in batch["id"].to_pylist()):
        yield pa.record_batch({"task": [task], "result": [pickle.dumps(work(numbers[task]))]})
    _spare_the_libraries()


def _transformed(
    transform: Transform, schema: pa.Schema, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        yield from transform(pa.Table.from_batches([batch])).cast(schema).to_batches()
    _spare_the_libraries()
