"""Rich's progress bars, for terminals and notebooks, once work has proved to be long."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from gampymc.console import printable

PATIENCE = 1.5  # seconds
_REFRESH = 0.2

_progress = ContextVar[Progress | None]("progress", default=None)


@contextmanager
def showing_progress(enabled: bool) -> Iterator[None]:
    """Turn progress bars on or off for the work inside, in this thread."""
    columns = "{task.description}", BarColumn(30), TimeElapsedColumn(), TimeRemainingColumn()
    progress = Progress(
        *columns,
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    finished, token = threading.Event(), _progress.set(progress if enabled else None)
    thread = threading.Thread(target=_show, args=(progress, finished), daemon=True)
    if enabled:
        thread.start()
    try:
        yield
    finally:
        _progress.reset(token)
        finished.set()
        if enabled:
            thread.join()


def _show(progress: Progress, finished: threading.Event) -> None:
    if finished.wait(PATIENCE):
        return
    if progress.console.is_jupyter:  # where rich's own display would need ipywidgets
        from IPython.display import display

        blank = {"text/plain": ""}
        handle = display(blank, raw=True, display_id=True)
        while not finished.is_set():
            handle.update(progress.make_tasks_table(progress.tasks))
            finished.wait(_REFRESH)
        handle.update(blank, raw=True)
    elif progress.console.is_interactive:
        with progress:
            while not finished.wait(_REFRESH):
                progress.refresh()


@contextmanager
def bar(total: int | None, name: str) -> Iterator[Callable[[int], None]]:
    """Give a function to call with the amount done so far. With no `total`, the bar only pulses."""
    if (progress := _progress.get()) is None:
        yield lambda done: None
        return
    task = progress.add_task(printable(name), total=total)
    try:
        yield lambda done: progress.update(task, completed=done)
    finally:
        progress.remove_task(task)


def track[T](items: Iterable[T], total: int, name: str) -> Iterator[T]:
    """Yield `items`, counting them on a bar."""
    with bar(total, name) as update:
        for done, item in enumerate(items, 1):
            update(done)
            yield item
