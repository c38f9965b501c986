"""A progress bar that appears only once work has proved to be long."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

PATIENCE = 1.5  # seconds

_enabled = ContextVar("progress", default=False)


@contextmanager
def showing_progress(enabled: bool) -> Iterator[None]:
    """Turn progress bars on or off for the work inside, in this thread."""
    token = _enabled.set(enabled)
    try:
        yield
    finally:
        _enabled.reset(token)


@contextmanager
def bar(total: int, task: str) -> Iterator[Callable[[int], None]]:
    """Give a function to call with the amount done so far."""
    started, shown = time.monotonic(), []

    def update(done: int) -> None:
        if not shown and _enabled.get() and time.monotonic() - started > PATIENCE:
            from rich.console import Console
            from rich.progress import Progress

            shown.append(
                stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            )
            shown[0].add_task(task, total=total)
        for progress in shown:
            progress.update(progress.task_ids[0], completed=done)

    with ExitStack() as stack:
        yield update


def track[T](items: Iterable[T], total: int, task: str) -> Iterator[T]:
    """Yield `items`, counting them on a bar."""
    with bar(total, task) as update:
        for done, item in enumerate(items, 1):
            update(done)
            yield item
