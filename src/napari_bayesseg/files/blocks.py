"""Running dask tasks with progress and cancel, on threads or on the active cluster."""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any

from ..engine.threads import serial, thread_count
from ..progress import Callback, Progress

# How often a wait on the cluster stops to ask whether the user has cancelled.
POLL_SECONDS = 0.2


def active_client() -> Any:
    """The ``distributed.Client`` that dask would compute on, or None."""
    if "distributed" not in sys.modules:  # asking dask would import it, which takes a while
        return None
    import dask

    scheduler = dask.base.get_scheduler()
    return getattr(scheduler, "__self__", None)


def compute_blocks(tasks: Iterable[Any], progress: Callback | None, stage: str) -> list[Any]:
    """The results, which should be small, of dask delayed `tasks`."""
    import dask

    tasks, report = list(tasks), Progress(progress)
    report(0, stage)
    if client := active_client():
        return _on_cluster(client, tasks, lambda fraction: report(fraction, stage))
    finished = count(1)

    def after_task(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
        report(min(1, next(finished) / len(state["dependencies"])), stage)

    with _SerialPool(thread_count()) as pool:
        callbacks = [(None, None, None, after_task, None)]
        return list(dask.compute(*tasks, scheduler="threads", pool=pool, callbacks=callbacks))


class _SerialPool(ThreadPoolExecutor):
    """A thread for each core, so tasks must not start threads of their own."""

    def submit(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return super().submit(serial()(function), *arguments, **keywords)


def _on_cluster(client: Any, tasks: list[Any], report: Callable[[float], None]) -> list[Any]:
    from distributed import wait

    futures = client.compute(tasks)
    try:
        while pending := [future for future in futures if future.status != "finished"]:
            for future in pending:
                if future.status in ("error", "cancelled"):
                    future.result()
            report(1 - len(pending) / len(futures))
            try:
                wait(pending, POLL_SECONDS)
            except TimeoutError:
                continue
        return client.gather(futures)
    finally:
        client.cancel(futures)
