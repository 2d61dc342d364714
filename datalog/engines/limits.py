"""Bounds on the work of an engine."""

from dataclasses import dataclass

from kg2rules.errors import InputError, LimitError


@dataclass(frozen=True)
class Limits:
    """Wall-clock seconds, memory and DuckDB's threads (by default all cores) for one evaluation."""

    seconds: float = 60
    megabytes: int = 4096
    threads: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.seconds <= 10**6:
            raise InputError(f"A time limit is over 0 and up to 1000000 s, not {self.seconds}.")
        if not 128 <= self.megabytes <= 10**8:
            raise InputError(f"A memory limit is from 128 to 100000000 MB, not {self.megabytes}.")
        if self.threads is not None and not 1 <= self.threads <= 1024:
            raise InputError(f"The number of threads is from 1 to 1024, not {self.threads}.")

    def out_of_time(self, engine: str) -> "TimeLimitError":
        """The error to raise."""
        return TimeLimitError(f"{engine} stopped at the time limit of {self.seconds:g} s.")

    def out_of_memory(self, engine: str) -> "MemoryLimitError":
        """The error to raise."""
        return MemoryLimitError(f"{engine} stopped at the memory limit of {self.megabytes} MB.")


class TimeLimitError(LimitError):
    """An engine ran out of time."""


class MemoryLimitError(LimitError):
    """An engine ran out of memory."""
