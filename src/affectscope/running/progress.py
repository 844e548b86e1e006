"""A stage's progress and time left: a bar on a terminal, and plain lines anywhere else."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SECONDS_BETWEEN_LINES = 30


class Progress:
    """Counts a stage's units, with the shares of those under way. Any thread may call it."""

    def __init__(self, done: int, total: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.done, self.total = done, total
        self.on_change: Callable[[], None] = lambda: None
        self.note: Callable[[str], None] = lambda text: None
        self._clock = clock
        self._lock = threading.RLock()
        self._shares: dict[str, float] = {}
        self._start = clock()
        self._first: tuple[float, float] | None = None

    def advance(self, unit: str, share: float) -> None:
        with self._lock:
            self._shares[unit] = min(1.0, self._shares.get(unit, 0.0) + share)
            self.tick()

    def finish(self, unit: str) -> None:
        with self._lock:
            self._shares.pop(unit, None)
            self.done += 1
            self.tick()

    def tick(self) -> None:
        """Work is under way."""
        with self._lock:
            self._first = self._first or (self._clock(), self.amount)
            self.on_change()

    @property
    def amount(self) -> float:
        with self._lock:
            return self.done + sum(self._shares.values())

    @property
    def elapsed(self) -> float:
        return self._clock() - self._start

    @property
    def seconds_left(self) -> float | None:
        """From the pace since the first step, which leaves out loading a model or queueing."""
        if self._first is None or self.amount <= self._first[1]:
            return None
        pace = (self._clock() - self._first[0]) / (self.amount - self._first[1])
        return pace * (self.total - self.amount)

    def describe(self) -> str:
        if self.done == self.total:
            return f"done in {duration(self.elapsed)}"
        left = self.seconds_left
        estimate = "" if left is None else f", about {duration(left)} left"
        return f"{self.amount / self.total:.0%} ({self.done} of {self.total} saved){estimate}"


def duration(seconds: float) -> str:
    """Such as `45 s`, `12 min`, `3.5 hours` or `2.0 days`."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 100 * 60:
        return f"{seconds / 60:.0f} min"
    if seconds < 48 * 3600:
        return f"{seconds / 3600:.1f} hours"
    return f"{seconds / 86400:.1f} days"


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@contextmanager
def show_progress(name: str, progress: Progress) -> Iterator[None]:
    progress.note = lambda text: say(f"{name}: {text}")
    with (_bar if sys.stderr.isatty() else _lines)(name, progress):
        yield
    progress.note(progress.describe())


@contextmanager
def _lines(name: str, progress: Progress) -> Iterator[None]:
    last = 0.0

    def print_when_due() -> None:
        nonlocal last
        if progress.elapsed - last >= SECONDS_BETWEEN_LINES and progress.done < progress.total:
            last = progress.elapsed
            say(f"{name}: {progress.describe()}")

    say(f"{name}: resuming at {progress.describe()}" if progress.done else f"{name}: started")
    progress.on_change = print_when_due
    yield


@contextmanager
def _bar(name: str, progress: Progress) -> Iterator[None]:
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.SpinnerColumn(), name, bars.BarColumn(), "{task.description}")
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=2
    ) as bar:
        task = bar.add_task(progress.describe(), total=progress.total, completed=progress.done)
        progress.on_change = lambda: bar.update(
            task, completed=progress.amount, description=progress.describe()
        )
        yield
