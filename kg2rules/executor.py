"""Where parts of a job run: here, or on a cluster. Every layer may import this module."""

import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from kg2rules.errors import InputError, Kg2RulesError, LimitError

if TYPE_CHECKING:
    from distributed import Client, Future

Result = TypeVar("Result")

CONNECT_SECONDS = 10
WORKER_SECONDS = 60  # how long a cluster may be without workers
_AHEAD = 4  # parts in flight for each worker

# A part sets the precision and the threads of its whole process, so a worker runs one at a time.
_ONE_AT_A_TIME = threading.Lock()


class Executor:
    """Runs each part in this process, when its result is asked for."""

    def map(
        self, function: Callable[..., Result], parts: Iterable[Any], *shared: Any
    ) -> Iterator[Result]:
        """``function(*shared, part)`` for each part, in order. The function must be pure."""
        return (function(*shared, part) for part in parts)


LOCAL = Executor()


class Cluster(Executor):
    """Runs the parts on dask.distributed workers. What a lost worker held is computed again."""

    def __init__(self, client: "Client") -> None:
        self.client = client
        self._sent: dict[int, tuple[Any, Future]] = {}  # by id; holding the object keeps that apart

    def map(
        self, function: Callable[..., Result], parts: Iterable[Any], *shared: Any
    ) -> Iterator[Result]:
        """The same results. Each shared object is pickled once, and must not change afterwards."""
        inputs, running = list(map(self._send, shared)), deque["Future"]()
        for part in parts:
            running.append(self.client.submit(_run, function, part, *inputs, pure=False))
            if len(running) > _AHEAD * max(len(self.client.nthreads()), 1):
                yield self._result(running.popleft())
        while running:
            yield self._result(running.popleft())

    def _send(self, value: Any) -> "Future":
        """As a task: unlike scattered data, it outlives the workers that hold its result."""
        import dask

        if id(value) not in self._sent:
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                future = self.client.submit(_Parcel, pickle.dumps(value), pure=False)
            self._sent[id(value)] = value, future
        return self._sent[id(value)][1]

    def _result(self, future: "Future") -> Any:
        while not future.done():
            try:
                future.exception(timeout=1)
            except TimeoutError:
                self._await_worker()
        return future.result()

    def _await_worker(self) -> None:
        try:
            self.client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError as error:
            raise ClusterError(
                f"The cluster has had no worker for {WORKER_SECONDS} s. Start one with"
                " `dask worker ADDRESS`."
            ) from error


class ClusterError(Kg2RulesError):
    """A cluster that cannot be reached, or that cannot finish the work."""


@contextmanager
def executor_for(scheduler: str | None) -> Iterator[Executor]:
    """The cluster of the dask scheduler at this address; without one, this process."""
    if scheduler is None:
        yield LOCAL
        return
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError, FutureCancelledError
        from distributed.comm import CommClosedError
    except ImportError as error:
        raise InputError("A scheduler needs dask: pip install distributed.") from error
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"No dask scheduler answers at {scheduler}. Give the address that `dask scheduler`"
            " printed, such as tcp://HOST:8786."
        ) from error
    try:
        yield Cluster(client)
    except KilledWorker as error:
        raise LimitError("Several workers died on one part. Give them more memory.") from error
    except (ClosedClientError, CommClosedError, FutureCancelledError) as error:
        raise ClusterError(f"The scheduler at {scheduler} was lost.") from error
    except ModuleNotFoundError as error:
        raise ClusterError(f"{error}. Install the same kg2rules on every worker.") from error
    finally:
        client.close()


class _Parcel:
    """A shared object, unpickled by the first part that needs it, not by a worker's event loop."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def __reduce__(self) -> tuple:
        return _Parcel, (self.data,)

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self.data)


def _run(function: Callable[..., Result], part: Any, *shared: _Parcel) -> Result:
    with _ONE_AT_A_TIME:
        return function(*(parcel.value for parcel in shared), part)
