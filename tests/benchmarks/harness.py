"""The one rule by which every call is timed and its memory read. `mgcv.R` follows it too.

It needs Linux, and imports only the standard library, because peers load it in their own
environments.
"""

import ctypes
import gc
import re
import signal
import time
from dataclasses import dataclass
from pathlib import Path

WARM_UP_ROWS = 1000
MOST_CALLS = 100


@dataclass(frozen=True)
class Record:
    """One measurement. `failure` says why the figures are missing, if they are.

    `sampling` is the part of `seconds` that a sampler spent after compiling, and `divergent` the
    share of its draws that diverged.
    """

    case: str
    rows: int
    contender: str
    seconds: float | None = None
    megabytes: float | None = None
    rmse: float | None = None
    ess: float | None = None
    sampling: float | None = None
    r_hat: float | None = None
    divergent: float | None = None
    route: str | None = None
    library: str | None = None
    failure: str | None = None

    @property
    def converged(self):
        return self.r_hat is None or (self.r_hat <= 1.01 and self.divergent <= 0.01)


@dataclass(frozen=True)
class Effort:
    """How much work a run does. A quick one only shows that the benchmark works."""

    quick: bool

    def rows(self, n):
        return min(n, 300 + n // 1000) if self.quick else n

    def budget(self, seconds):
        return 0 if self.quick else seconds

    @property
    def draws(self):
        return 50 if self.quick else 1000


def peak_megabytes(status):
    """The peak resident memory, from the text of a process's status file."""
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def _reset_peak():
    """Hand free memory back, so that a call cannot hide in it, and restart the kernel's peak."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def _peak():
    return peak_megabytes(Path("/proc/self/status").read_text())


def _timed(call, limit):
    signal.alarm(limit)
    start = time.perf_counter()
    result = call()
    elapsed = time.perf_counter() - start
    signal.alarm(0)
    return result, elapsed


def measure(call, budget, limit=0):
    """A call's result, its least time, and how far its first run raises the resident memory.

    It is repeated until `budget` seconds are spent. A run of `limit` seconds ends the process.
    """
    _reset_peak()
    held = _peak()
    result, first = _timed(call, limit)
    megabytes, times = _peak() - held, [first]
    while sum(times) < budget and len(times) < MOST_CALLS:
        times.append(_timed(call, limit)[1])
    return result, {"seconds": min(times), "megabytes": megabytes}
