"""A process that imports the libraries once and forks for each local job, which saves seconds a job.

The process that Snakemake starts for a job only waits for its fork (see startup.py). The fork has that
process's streams, directory and environment, and ends if that process is killed.
"""

import ast
import atexit
import json
import os
import runpy
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from tumble.runtime.threads import count_usable_threads
from tumble.workflow.startup import SOCKET_VARIABLE

# A thread pool doesn't survive a fork, so the server starts none. Each fork sets its job's thread count.
_SINGLE_THREADED = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_MAX_SOCKET_PATH_BYTES = 107


def start_fork_server(python_executable: str) -> None:
    """Start a server for the jobs of this process. It exits when this process does."""
    # Only this user can enter the directory, and so connect.
    socket_path = Path(tempfile.mkdtemp(prefix="tumble-"), "socket")
    atexit.register(shutil.rmtree, socket_path.parent, ignore_errors=True)
    if len(bytes(socket_path)) > _MAX_SOCKET_PATH_BYTES:
        return
    with socket.create_server(str(socket_path), family=socket.AF_UNIX) as listener:
        server = subprocess.Popen(
            [python_executable, "-P", "-m", __name__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | _SINGLE_THREADED,
        )
    atexit.register(server.kill)
    os.environ[SOCKET_VARIABLE] = str(socket_path)


def _import_script_modules(script: Path) -> None:
    """Run the top-level imports of `script`. An error is left for the fork to raise again and report."""
    with suppress(Exception):
        statements = ast.parse(script.read_bytes()).body
        imports = [node for node in statements if isinstance(node, ast.Import | ast.ImportFrom)]
        exec(compile(ast.Module(list(imports), []), script, "exec"), {})


@cache
def _initialize_numba() -> None:
    """Numba builds its typing and target contexts, which takes a second, at a process's first kernel."""
    import numba

    numba.njit(lambda: None)()


def _relay_signals(connection: socket.socket) -> None:
    """In a fork: take the signals that the job's process relays, and end when that process does."""
    with suppress(OSError):
        while signal_number := connection.recv(1):
            signal.pthread_kill(threading.main_thread().ident or 0, signal_number[0])
    os.kill(os.getpid(), signal.SIGKILL)


def _raise_interrupt_once(number: int, frame: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C arrives twice: from the terminal, and relayed
    raise KeyboardInterrupt


def _run_script(request: dict[str, Any], descriptors: list[int]) -> int:
    """In a fork: take on the state of the job's process, run its script and return the exit status."""
    for target, descriptor in enumerate(descriptors):
        os.dup2(descriptor, target)
    os.chdir(request["directory"])
    os.environ.clear()
    os.environ.update(request["environment"])
    try:
        signal.signal(signal.SIGINT, _raise_interrupt_once)
        thread_count = int(os.environ.get("OMP_NUM_THREADS", 1))
        if thread_count > 1:
            from threadpoolctl import threadpool_limits

            threadpool_limits(count_usable_threads(thread_count))
        runpy.run_path(request["script"], run_name="__main__")
    except SystemExit as exit_request:
        return exit_request.code if isinstance(exit_request.code, int) else int(bool(exit_request.code))
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


def _serve_job(connection: socket.socket, request: dict[str, Any], descriptors: list[int]) -> NoReturn:
    try:
        threading.Thread(target=_relay_signals, args=[connection], daemon=True).start()
        status = _run_script(request, descriptors)
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        connection.send(bytes([status]))
    finally:
        os._exit(0)


def serve_jobs(listener: socket.socket) -> None:
    """Fork for each connection to `listener`, until standard input is closed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as connection:
            descriptors = socket.recv_fds(connection, 1, 3)[1]
            with connection.makefile("rb") as stream:
                line = stream.readline()
            if line.endswith(b"\n"):  # otherwise the job was killed while it connected
                request = json.loads(line)
                _import_script_modules(Path(request["script"]))
                if "torch" in sys.modules:
                    _initialize_numba()
                if not os.fork():
                    listener.close()
                    _serve_job(connection, request, descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


if __name__ == "__main__":
    serve_jobs(socket.socket(fileno=int(sys.argv[1])))
