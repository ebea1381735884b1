"""What every rule's script shares: a log that mirrors the terminal, and errors as single lines."""

import gc
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import IO, Any, NoReturn, TextIO

from tumble.errors import DamagedFileError, TumbleError
from tumble.runtime.logging import configure_logging
from tumble.workflow.startup import INTERRUPTED_MESSAGE


class _Tee:
    def __init__(self, terminal: TextIO, log_file: IO[bytes]) -> None:
        self._terminal = terminal
        self._log_file = log_file

    def write(self, text: str) -> int:
        with suppress(OSError):  # on a full disk, the terminal must still get the message that says so
            self._log_file.write(text.encode(errors="backslashreplace"))
        return self._terminal.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._terminal, name)


def _exit_with_message(message: str, status: int = 1) -> NoReturn:
    print(f"\ntumble: {message}\n", file=sys.stderr)
    sys.exit(status)


def _quarantine_damaged_file(error: DamagedFileError, config: dict[str, Any]) -> str:
    """Rename the file if this workflow wrote it, so that the next run rebuilds it. Returns the message."""
    dataset_directory = Path(config["results"], config["dataset"]).expanduser().resolve()
    if not error.path.resolve().is_relative_to(dataset_directory):
        return str(error)
    renamed_path = error.path.with_name(f"{error.path.name}.damaged")
    with suppress(FileNotFoundError):  # a concurrent job found it first
        error.path.replace(renamed_path)
    return f"{error.path} is damaged, and was renamed to {renamed_path.name}. Run again to rebuild it."


@contextmanager
def open_job(snakemake: Any) -> Iterator[dict[str, Any]]:
    """Run a script's body with logging and error handling. Yields the rule's `tracked` param."""
    configure_logging()
    with ExitStack() as stack:
        try:
            log_file = stack.enter_context(Path(snakemake.log[0]).open("wb", buffering=0))
            stack.enter_context(redirect_stderr(_Tee(sys.stderr, log_file)))  # type: ignore[type-var]
            yield snakemake.params.tracked
        except DamagedFileError as error:
            _exit_with_message(_quarantine_damaged_file(error, snakemake.config))
        except TumbleError as error:
            _exit_with_message(str(error))
        except OSError as error:
            _exit_with_message(f"{error.filename or snakemake.rule}: {error.strerror or error}.")
        except MemoryError:
            _exit_with_message("The job ran out of memory. Give it more, or lower `points` or `batch_size`.")
        except KeyboardInterrupt:
            _exit_with_message(INTERRUPTED_MESSAGE, 128 + signal.SIGINT)
        except Exception:
            traceback.print_exc()
            sys.exit(1)
        finally:
            gc.freeze()  # saves half a second at exit, spent on traversing torch's and Numba's objects
