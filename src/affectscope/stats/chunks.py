"""Work on blocks of rows, on every core, in bounded memory."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from threadpoolctl import ThreadpoolController, threadpool_limits

MOST_THREADS = 16
"""Each thread holds a block, so this bounds memory on a large node."""
_cores: ContextVar[int | None] = ContextVar("cores", default=None)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def limited_to(cores: int | None) -> Iterator[None]:
    """Hold the blocks and the matrix libraries to a number of cores."""
    token = _cores.set(cores)
    try:
        with threadpool_limits(cores):
            yield
    finally:
        _cores.reset(token)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def map_chunks[T](work: Callable[[slice], T], total: int, size: int) -> list[T]:
    """`work` on each run of `size` rows out of `total`, in order.

    The blocks do not depend on the number of cores, so neither do the results.
    """
    size = max(size, 1)
    chunks = [slice(start, min(start + size, total)) for start in range(0, total, size)]
    if len(chunks) < 2:
        return [work(chunk) for chunk in chunks]
    cores = _cores.get() or usable_cores()
    with (
        _libraries().limit(limits=1, user_api="blas"),
        ThreadPoolExecutor(min(cores, MOST_THREADS)) as pool,
    ):
        return list(pool.map(work, chunks))
