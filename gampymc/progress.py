"""A progress bar for terminals and notebooks, which appears once work has proved to be long.

Tasks nest, and the innermost is shown. A thread draws it, so it moves during one long call too.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from rich.columns import Columns
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar

from gampymc.console import printable

PATIENCE = 1.5  # seconds
_REFRESH = 0.2


@dataclass
class _Task:
    name: str
    total: int | None
    done: int = 0

    def update(self, done: int) -> None:
        self.done = done


_tasks = ContextVar[list[_Task] | None]("tasks", default=None)


@contextmanager
def showing_progress(enabled: bool) -> Iterator[None]:
    """Turn progress bars on or off for the work inside, in this thread."""
    token = _tasks.set([] if enabled else None)
    try:
        yield
    finally:
        _tasks.reset(token)


@contextmanager
def bar(total: int | None, name: str) -> Iterator[Callable[[int], None]]:
    """Give a function to call with the amount done so far. With no `total`, the bar only pulses."""
    task, tasks = _Task(name, total), _tasks.get()
    if tasks is None:
        yield task.update
        return
    tasks.append(task)
    try:
        with _drawing(tasks) if len(tasks) == 1 else nullcontext():
            yield task.update
    finally:
        tasks.pop()


def track[T](items: Iterable[T], total: int, name: str) -> Iterator[T]:
    """Yield `items`, counting them on a bar."""
    with bar(total, name) as update:
        for done, item in enumerate(items, 1):
            update(done)
            yield item


@contextmanager
def _drawing(tasks: list[_Task]) -> Iterator[None]:
    started, finished = time.monotonic(), threading.Event()

    def draw() -> None:
        if finished.wait(PATIENCE):
            return
        with _line() as show:
            while not finished.is_set():
                task, seconds = tasks[-1], time.monotonic() - started
                gauge = ProgressBar(task.total, task.done, width=30)
                show(Columns([printable(task.name), gauge, f"{seconds:.0f} s"]))
                finished.wait(_REFRESH)

    thread = threading.Thread(target=draw, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


@contextmanager
def _line() -> Iterator[Callable[[Any], None]]:
    """Give a function that redraws one line, which is erased at the end."""
    console = Console(stderr=True)
    if console.is_jupyter:  # where rich's own display would need ipywidgets
        from IPython.display import display

        blank = {"text/plain": ""}
        handle = display(blank, raw=True, display_id=True)
        yield handle.update
        handle.update(blank, raw=True)
    else:
        with Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False
        ) as live:
            yield lambda line: live.update(line, refresh=True)
