"""Starting a worker, asking it things, and making sure that it ends."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .contestants import environment

PATIENCE = 600  # seconds for one answer

Ask = Callable[..., Any]  # the name of a method of `Worker`, then its arguments


class WorkerFailed(Exception):
    """A worker ended without answering."""


@contextlib.contextmanager
def empty_cache() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tinygrad-nu-bench-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextlib.contextmanager
def worker(threads: int, cache: Path | None = None) -> Iterator[Ask]:
    """A new process, as a function that sends it a request and waits for the answer."""
    with (
        empty_cache() as empty,
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.worker"],
            env=environment(threads, cache or empty),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
        ) as process,
    ):

        def ask(*request: Any) -> Any:
            assert process.stdin and process.stdout
            watchdog = threading.Timer(PATIENCE, process.kill)
            watchdog.start()
            try:
                with contextlib.suppress(BrokenPipeError):  # the missing answer reports it
                    process.stdin.write(json.dumps(request).encode() + b"\n")
                answer = process.stdout.readline()
            finally:
                watchdog.cancel()
            if not answer:
                status = process.wait()
                log.seek(0)
                raise WorkerFailed(_last_error(log.read()) or f"the process ended with status {status}")
            return json.loads(answer)

        try:
            yield ask
        except BaseException:
            process.kill()
            raise


def _last_error(log: str) -> str | None:
    errors = re.findall(r"^[\w.]+(?:Error|Exception|Failed|Unsupported)\b.*", log, re.MULTILINE)
    return errors[-1] if errors else None
