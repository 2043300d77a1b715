"""Running jobs side by side, on threads or on a cluster, so that reading and writing overlap."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from numbers import Integral
from typing import Any

import psutil

from ..engine.threads import serial, thread_count
from ..errors import InputError
from ..files.blocks import POLL_SECONDS, active_client
from ..progress import Progress
from .jobs import ImageJob
from .process import Processor
from .records import Record

# With labels, objects and working copies, an image takes about this many times its own size.
_WORKING_COPIES = 20
_CONNECT_SECONDS = 15
# Nothing outside this machine can reach it, and the terminal is left to the progress bar.
_LOCAL_CLUSTER: dict[str, Any] = {
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}


def execute(process: Processor, jobs: list[ImageJob], progress: Progress) -> list[Record]:
    """Do every job. Those that fit in memory go side by side; the rest one by one, by chunks."""
    small = [job for job in jobs if not job.is_large]
    large = [job for job in jobs if job.is_large]
    share = _weight(small) / max(_weight(jobs), 1)
    if client := active_client():
        records = _on_cluster(client, process, small, progress.part(0, share))
    else:
        records = _on_threads(process, small, _width(small), progress.part(0, share))
    return records + _on_threads(process, large, 1, progress.part(share, 1))


@contextmanager
def connected(scheduler: str | None, workers: int | None) -> Iterator[None]:
    """Make a scheduler's cluster, or one of `workers` local processes, dask's active one."""
    if scheduler is None and workers is None:
        yield
        return
    if workers is not None and (scheduler or not isinstance(workers, Integral) or workers < 1):
        raise InputError("Give either a `scheduler`, or a number of `workers` from 1 up.")
    with _client(scheduler, workers):
        yield


def _client(scheduler: str | None, workers: int | None) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            "A cluster needs dask.distributed. Run `pip install distributed`."
        ) from error
    if scheduler is None:
        client = Client(n_workers=workers, **_LOCAL_CLUSTER)
        # Ctrl-C reaches every process of a terminal. This one stops the workers in good order.
        client.run(_ignore_interrupts)
        return client
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No dask scheduler answers at {scheduler}. Use the address that `dask scheduler` "
            "prints when it starts."
        ) from error


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _weight(jobs: list[ImageJob]) -> int:
    return sum(job.nbytes + 1 for job in jobs)


def _width(jobs: list[ImageJob]) -> int:
    """One image for each core, as far as memory allows, and one more to cover waits on the disk."""
    largest = max((job.nbytes for job in jobs), default=0) + 1
    room = psutil.virtual_memory().available // (_WORKING_COPIES * largest)
    return max(1, min(thread_count() + 1, room, len(jobs)))


def _on_threads(
    process: Processor, jobs: list[ImageJob], width: int, progress: Progress
) -> list[Record]:
    stop, fractions, stage = threading.Event(), [0.0] * len(jobs), [""]

    def work(number: int) -> Record:
        def follow(fraction: float, doing: str) -> bool:
            fractions[number], stage[0] = fraction, f"{jobs[number].keys['file']}: {doing}"
            return not stop.is_set()

        record = process(jobs[number], follow)
        fractions[number] = 1
        return record

    # With more images than cores, each keeps to its own thread. With fewer, they share the pool.
    task: Callable[[int], Record] = serial()(work) if width > thread_count() else work
    with ThreadPoolExecutor(width, "bayesseg-batch") as pool:
        try:
            futures = [pool.submit(task, number) for number in range(len(jobs))]
            pending = set(futures)
            while pending:
                progress(sum(fractions) / len(jobs), stage[0] or "Reading")
                done, pending = wait(pending, POLL_SECONDS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]


def _on_cluster(
    client: Any, process: Processor, jobs: list[ImageJob], progress: Progress
) -> list[Record]:
    import distributed

    pending = {client.submit(_in_worker, process, job, pure=False): job for job in jobs}
    records: list[Record] = []
    try:
        while pending:
            progress(len(records) / len(jobs), f"{len(records)} of {len(jobs)} images are done")
            with suppress(TimeoutError):
                distributed.wait(list(pending), POLL_SECONDS, "FIRST_COMPLETED")
            for future in [future for future in pending if future.done()]:
                job = pending.pop(future)
                try:
                    records.append(future.result())
                except distributed.KilledWorker:
                    error = (
                        "Every worker that tried it died. It may need more memory than they have."
                    )
                    records.append(process.fail(job, error))
    finally:
        client.cancel(list(pending))
    return records


def _in_worker(process: Processor, job: ImageJob) -> Record:
    """The cluster decides how many tasks share a machine, so each keeps to one thread."""
    with serial():
        return process(job)
