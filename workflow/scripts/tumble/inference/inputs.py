"""From a user's files and arrays to a model's input, with the preprocessing of its training shapes."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from tumble.data.shapes import find_shapes, load_cloud, sample_array
from tumble.errors import TumbleError
from tumble.geometry.clouds import SampledCloud
from tumble.runtime.threads import count_usable_threads

if TYPE_CHECKING:
    from tumble.io.checkpoints import Preprocessing

type ShapeInput = str | os.PathLike[str] | ArrayLike
type ErrorHandler = Callable[[Path, TumbleError], object]

BATCH_SIZE = 32
_MAX_THREAD_COUNT = 8  # each thread holds a whole file in memory
_PREFETCH_COUNT = 2 * BATCH_SIZE


def get_shape_name(shape: ShapeInput) -> str:
    """How messages refer to `shape`."""
    return os.fspath(shape) if isinstance(shape, str | os.PathLike) else "the array"


def _expand_directories(paths: Iterable[str | Path]) -> Iterator[tuple[Path, TumbleError | None]]:
    """Each file, with directories replaced by their shape files, or with the error that listing them gave."""
    for path in map(Path, paths):
        try:
            files = find_shapes(path) if os.path.isdir(path) else [path]  # noqa: PTH112 (never raises)
        except TumbleError as error:
            yield path, error
            continue
        if not files:
            yield path, TumbleError("the directory holds no meshes or clouds")
        for file in files:
            yield file, None


class CloudReader:
    """Samples shapes as the point cache sampled a model's training shapes.

    Args:
        preprocessing: The checkpoint's.
        point_columns: The x, y and z columns of point tables, in place of those in `preprocessing`.
    """

    def __init__(self, preprocessing: "Preprocessing", point_columns: Sequence[str] | None = None) -> None:
        if point_columns is not None and (isinstance(point_columns, str) or len(set(point_columns)) != 3):
            raise TumbleError(f"point_columns must be three different column names, not {point_columns!r}.")
        self._point_count = preprocessing["points"]
        self._seed = preprocessing["sample_seed"]
        self._point_columns = point_columns or preprocessing["point_columns"]

    def _sample_shape(self, shape: ShapeInput) -> SampledCloud:
        try:
            if isinstance(shape, str | os.PathLike):
                return load_cloud(Path(shape), self._point_count, self._seed, self._point_columns)
            return sample_array(shape, self._point_count, self._seed)
        except MemoryError:
            raise TumbleError("there is not enough memory to read it") from None
        except OSError as error:
            raise TumbleError(f"it can't be read ({error.strerror or error})") from None

    def read_shape(self, shape: ShapeInput) -> SampledCloud:
        """Sample a file, or an array (n, 3 or more). Raises `TumbleError` with its name and the cause."""
        try:
            return self._sample_shape(shape)
        except TumbleError as error:
            raise TumbleError(f"{get_shape_name(shape)}: {error}") from None

    def _submit_files(
        self, executor: ThreadPoolExecutor, paths: Iterable[str | Path]
    ) -> Iterator[tuple[Path, Future[SampledCloud] | TumbleError]]:
        """Each file with its pending read, up to `_PREFETCH_COUNT` reads ahead of the consumer."""
        pending: deque[tuple[Path, Future[SampledCloud] | TumbleError]] = deque()
        for path, error in _expand_directories(paths):
            pending.append((path, error or executor.submit(self._sample_shape, path)))
            if len(pending) > _PREFETCH_COUNT:
                yield pending.popleft()
        yield from pending

    def read_batches(
        self, paths: Iterable[str | Path], on_error: ErrorHandler
    ) -> Iterator[list[tuple[Path, SampledCloud]]]:
        """Read files and directories on several threads, and yield their clouds in order, in batches.

        `on_error` is called with each path that can't be used, and the cause. If anything else is raised,
        as by Ctrl-C, the clouds that precede it are yielded first.
        """
        executor = ThreadPoolExecutor(count_usable_threads(_MAX_THREAD_COUNT))
        batch: list[tuple[Path, SampledCloud]] = []
        try:
            for path, read in self._submit_files(executor, paths):
                try:
                    error = read if isinstance(read, TumbleError) else read.exception()
                    if isinstance(error, TumbleError):
                        on_error(path, error)
                    elif isinstance(read, Future):
                        batch.append((path, read.result()))
                except BaseException:
                    executor.shutdown(wait=False, cancel_futures=True)
                    if batch:
                        yield batch
                    raise
                if len(batch) == BATCH_SIZE:
                    yield batch
                    batch = []
            if batch:
                yield batch
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
