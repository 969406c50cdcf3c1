"""How many cores there are, and work spread over them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import pyarrow as pa
from joblib import cpu_count


@cache
def cores() -> int:
    """Within a container's quota, which most libraries overlook; so each of them is given this number."""
    count: int = cpu_count()
    pa.set_cpu_count(count)
    return count


def side_by_side[T, R](work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """A few long jobs, all at once: three jobs that share two cores end sooner than two and then one."""
    jobs = list(items)
    if cores() == 1 or len(jobs) < 2:
        return [work(job) for job in jobs]
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(work, jobs))


def in_threads[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, in order, with only a few items in memory at a time."""
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(cores())
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > cores():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
