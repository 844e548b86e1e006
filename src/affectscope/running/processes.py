"""One process for each GPU of this machine. Each takes the next unit when it is free.

They are plain subprocesses, because multiprocessing would run the user's script again in each.
Messages are pickles on the standard streams, and never touch the disk.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any

from affectscope.errors import InputError
from affectscope.running.progress import Progress
from affectscope.running.shards import Shards
from affectscope.running.stage import Stage, Worker, run_unit


def run_in_processes(
    stage: Stage,
    shards: Shards,
    units: Sequence[str],
    workers: Sequence[Worker],
    progress: Progress,
) -> None:
    waiting = deque(units)
    processes = [_start() for _ in workers]
    with ThreadPoolExecutor(len(workers)) as threads:
        try:
            feeders = [
                threads.submit(_feed, process, (stage, shards, worker), waiting, progress)
                for process, worker in zip(processes, workers, strict=True)
            ]
            for feeder in as_completed(feeders):
                feeder.result()
        finally:
            for process in processes:
                process.kill()


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
    )


def _feed(
    process: subprocess.Popen[bytes],
    job: tuple[Stage, Shards, Worker],
    waiting: deque[str],
    progress: Progress,
) -> None:
    assert process.stdin and process.stdout
    try:
        with process:
            _send(process.stdin, job)
            while unit := _take(waiting):
                _send(process.stdin, unit)
                while isinstance(message := pickle.load(process.stdout), float):
                    progress.advance(unit, message)
                if message is not None:
                    raise message
                progress.finish(unit)
    except (EOFError, BrokenPipeError):
        raise InputError(
            f"The worker on {job[2].device} ended with status {process.returncode}. If it ran out "
            "of memory, lower execution.memory_gb. Running the same command again resumes."
        ) from None


def _take(waiting: deque[str]) -> str | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None


def _send(stream: IO[bytes], message: Any) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def _serve() -> None:
    """A worker's life. It answers a unit with shares done, and then None or an exception."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # stray prints must not garble the replies
    stage, shards, worker = pickle.load(sys.stdin.buffer)
    worker = replace(worker, advance=lambda share: _send(replies, float(share)))
    units: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(units,), daemon=True).start()
    while unit := units.get():
        try:
            run_unit(stage, shards, unit, worker)
            _send(replies, None)
        except InputError as error:
            _send(replies, error)
        except Exception:
            _send(replies, RuntimeError(f"Unit {unit} failed:\n{traceback.format_exc()}"))


def _listen(units: queue.SimpleQueue[str]) -> None:
    """Standard input closes when the parent ends, however it ends, and the GPU is freed at once."""
    with suppress(EOFError):
        while True:
            units.put(pickle.load(sys.stdin.buffer))
    os._exit(0)


if __name__ == "__main__":
    _serve()
