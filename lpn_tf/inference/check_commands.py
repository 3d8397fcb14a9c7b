"""Runs a check command in a subprocess, with a timeout and without a shell."""

import json
import os
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Any

from lpn_tf.core.errors import LpnError
from lpn_tf.core.outputs import CheckResult
from lpn_tf.core.schema import Language

_FILE_SUFFIXES = {"python": "py", "shell": "sh", "text": "txt"}
_MAX_MESSAGE_BYTES = 2_000
_MAX_RESPONSE_BYTES = 2**20
_MAX_INITIAL_TIMEOUTS = 3
"""A command that times out this often before its first result is assumed to hang on any input."""
_EXIT_TIMEOUT_SECONDS = 1.0


class _Process:
    """A subprocess in its own process group, which retains the end of its diagnostic output."""

    def __init__(self, arguments: list[str], *, is_interactive: bool) -> None:
        try:
            self.popen = subprocess.Popen(
                arguments,
                stdin=subprocess.PIPE if is_interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if is_interactive else subprocess.STDOUT,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise LpnError(f"cannot run the check command {arguments[0]!r}: {reason}") from None
        self._tail: deque[int] = deque(maxlen=_MAX_MESSAGE_BYTES)
        stream = self.popen.stderr if is_interactive else self.popen.stdout
        self._reader = _start_thread(self._read_diagnostics, stream)

    def close(self) -> None:
        """Kill the process and its descendants."""
        if sys.platform == "win32":
            self.popen.kill()
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()
        self._reader.join(_EXIT_TIMEOUT_SECONDS)

    def get_diagnostics(self) -> str:
        """Return the end of the diagnostic output. It is complete only after `close`."""
        return bytes(self._tail).decode(errors="replace").strip()

    def _read_diagnostics(self, stream: Any) -> None:
        with stream:
            while chunk := stream.read1():
                self._tail.extend(chunk[-_MAX_MESSAGE_BYTES:])


class _CommandCheck:
    """The arguments and timeout handling that both protocols share."""

    _TIMEOUT_HINT = "raise --check-timeout"

    def __init__(self, arguments: list[str], timeout: float) -> None:
        self._arguments, self._timeout = arguments, timeout
        self._has_result = False
        self._timeout_count = 0

    def _handle_timeout(self) -> CheckResult:
        """Fail the candidate, since its own code may be what hangs."""
        self._timeout_count += 1
        message = f"the check timed out after {self._timeout:g} s"
        if not self._has_result and self._timeout_count >= _MAX_INITIAL_TIMEOUTS:
            raise LpnError(
                f"{message} on each of the first {self._timeout_count} candidates; "
                f"{self._TIMEOUT_HINT}"
            )
        return CheckResult(False, message)


class FileCheck(_CommandCheck):
    """Runs the command once for each candidate, with `{}` replaced by a file that has the code."""

    def __init__(self, arguments: list[str], timeout: float, language: Language) -> None:
        super().__init__(arguments, timeout)
        self._language = language

    def __call__(self, record: dict[str, str], code: str) -> CheckResult:
        # javac requires a file to be named after its public class.
        match = re.search(
            r"(?am)^public\s+(?:\w+\s+)*?(?:class|enum|interface)\s+(\w{1,200})", code
        )
        stem = match[1] if match and self._language == "java" else "candidate"
        with tempfile.TemporaryDirectory(prefix="lpn-tf-", ignore_cleanup_errors=True) as directory:
            path = Path(directory, f"{stem}.{_FILE_SUFFIXES.get(self._language, self._language)}")
            path.write_bytes(code.encode())
            arguments = [argument.replace("{}", str(path)) for argument in self._arguments]
            with closing(_Process(arguments, is_interactive=False)) as process:
                try:
                    status = process.popen.wait(self._timeout)
                except subprocess.TimeoutExpired:
                    return self._handle_timeout()
        self._has_result = True
        message = process.get_diagnostics().replace(directory + os.sep, "")
        return CheckResult(status == 0, message or (_format_status(status) if status else ""))


class StreamCheck(_CommandCheck):
    """Exchanges one JSON line for each candidate with a process, which is restarted if it fails."""

    _TIMEOUT_HINT = (
        "a command without {} must answer each JSON line and flush its output; "
        "if it does, raise --check-timeout"
    )

    def __init__(self, arguments: list[str], timeout: float) -> None:
        super().__init__(arguments, timeout)
        self._process: _Process | None = None

    def __call__(self, record: dict[str, str], code: str) -> CheckResult:
        if self._process is None:
            self._process = _Process(self._arguments, is_interactive=True)
            self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
            self._responses: queue.Queue[bytes] = queue.Queue(maxsize=2)
            _start_thread(_write_requests, self._process.popen.stdin, self._requests)
            _start_thread(_read_responses, self._process.popen.stdout, self._responses)
        process = self._process
        # A surplus line would be taken as the result of the next candidate.
        if self._has_result and not self._responses.empty() and self._responses.queue[0]:
            raise LpnError("the check command printed more than one line for a candidate")
        self._requests.put(json.dumps({"record": record, "code": code}).encode() + b"\n")
        try:
            line = self._responses.get(timeout=self._timeout)
        except queue.Empty:
            self.close(exit_timeout=0)
            return self._handle_timeout()
        if line:
            self._has_result = True
            return _parse_response(line)
        self.close()
        message = (
            f"the check command ended without an answer ({_format_status(process.popen.wait())})"
        )
        if diagnostics := process.get_diagnostics():
            message += f": {diagnostics.splitlines()[-1]}"
        if not self._has_result:
            raise LpnError(f"{message}; a command that takes a file needs {{}} as its argument")
        return CheckResult(False, message)

    def close(self, exit_timeout: float = _EXIT_TIMEOUT_SECONDS) -> None:
        """Close the standard input of the process, and kill it after `exit_timeout` seconds."""
        if self._process is not None:
            self._requests.put(b"")
            self._responses.shutdown(immediate=True)
            with closing(self._process), suppress(subprocess.TimeoutExpired):
                self._process.popen.wait(exit_timeout)
            self._process = None


def _start_thread(function: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _write_requests(stream: IO[bytes], requests: queue.SimpleQueue[bytes]) -> None:
    """Write until b"" is queued. A write blocks if the process has stopped reading."""
    with suppress(OSError), stream:
        while request := requests.get():
            stream.write(request)
            stream.flush()


def _read_responses(stream: IO[bytes], responses: queue.Queue[bytes]) -> None:
    """Queue each line that is not blank, and then b"" at the end of the stream."""
    with suppress(queue.ShutDown), stream:
        while line := stream.readline(_MAX_RESPONSE_BYTES):
            if line.strip():
                responses.put(line)
        responses.put(b"")


def _parse_response(line: bytes) -> CheckResult:
    with suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"passed": bool(passed), **rest}:
                return CheckResult(passed, str(rest.get("message") or ""))
    raise LpnError(
        f"the check command printed {line.decode(errors='replace').strip()[:80]!r}; expected a "
        'JSON line such as {"passed": true, "message": ""}. Print anything else to standard error'
    )


def _format_status(status: int) -> str:
    return f"terminated by signal {-status}" if status < 0 else f"exit status {status}"
