"""Compiles and instantiates card classes in one JVM, which is restarted after a hang or crash."""

import base64
import contextlib
import os
import queue
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, NamedTuple, Self

from lpn_tf.core.errors import LpnError
from lpn_tf.integrations.xmage.cards import Card

_SOURCE_PATH = Path(__file__).with_name("CardChecker.java")
_JVM_OPTIONS = ("-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.awt.headless=true")
_STARTUP_TIMEOUT = 120.0
_RESPONSE_PREFIX = b"response\t"


class Execution(NamedTuple):
    """The result of compiling and instantiating one class.

    Attributes:
        status: "instantiated", "compile_error" or "runtime_error".
        text: The card's `getRules()`, a line each, or the error message.
        inspection: The result of the inspector, if there is one.
    """

    status: str
    text: str
    inspection: str = ""

    @property
    def is_instantiated(self) -> bool:
        return self.status == "instantiated"


class CardChecker:
    """A context manager that owns the JVM.

    Args:
        classpath: The compiled XMage core and its libraries, as `java -cp` takes them.
        timeout: The seconds allowed for one class.
        inspector: A class on `classpath` that implements `Function<Object, String>`.
    """

    def __init__(self, classpath: str, timeout: float = 20.0, inspector: str | None = None) -> None:
        entries = (
            str(Path(entry).expanduser().absolute()) for entry in classpath.split(os.pathsep)
        )
        self._command = ["java", *_JVM_OPTIONS, "-cp", os.pathsep.join(entries), str(_SOURCE_PATH)]
        self._command += [inspector] if inspector else []
        self.timeout = timeout
        self._resources = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._start_jvm()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def execute(self, card: Card, source: str) -> Execution:
        """Compile `source`, the Java file of `card`, and instantiate its class."""
        fields = (f"{card.package}.{card.class_name}", card.name, source)
        request = b"\t".join(base64.b64encode(field.encode(errors="replace")) for field in fields)
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(request + b"\n")
            self._requests.flush()
        try:
            return Execution(*self._read_response(self.timeout))
        except (TimeoutError, EOFError) as error:
            self._resources.close()
            self._start_jvm()
            return Execution("runtime_error", str(error))

    def _start_jvm(self) -> None:
        # XMage creates a card database in the working directory if a class asks for it.
        directory = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="lpn-tf-"))
        pipe, merged = subprocess.PIPE, subprocess.STDOUT
        try:
            process = subprocess.Popen(
                self._command, stdin=pipe, stdout=pipe, stderr=merged, cwd=directory
            )
        except OSError as error:
            self._resources.close()
            raise LpnError(
                f"checking cards needs `java` from a JDK 11 or later: {error}"
            ) from error
        assert process.stdin
        self._requests = process.stdin
        self._lines = queue.SimpleQueue[bytes]()
        threading.Thread(
            target=_forward_lines, args=(process.stdout, self._lines), daemon=True
        ).start()
        self._resources.callback(_stop_process, process)
        try:
            self._read_response(_STARTUP_TIMEOUT)
        except (TimeoutError, EOFError) as error:
            self._resources.close()
            raise LpnError(f"cannot load XMage from the classpath with a JDK: {error}") from error

    def _read_response(self, timeout: float) -> list[str]:
        """Return the fields of the next response. Other lines are the JVM's standard error."""
        deadline, first_line = time.monotonic() + timeout, b""
        while (remaining := deadline - time.monotonic()) > 0:
            with contextlib.suppress(queue.Empty):
                line = self._lines.get(timeout=remaining)
                if not line:
                    raise EOFError(f"the JVM exited. {first_line.decode(errors='replace')}".strip())
                if (fields := line.partition(_RESPONSE_PREFIX)[2]).strip():
                    return [base64.b64decode(field).decode() for field in fields.split(b"\t")]
                first_line = first_line or line
        raise TimeoutError(f"timeout after {timeout:g} seconds")


def _forward_lines(stream: IO[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    with stream:
        for line in stream:
            lines.put(line)
    lines.put(b"")


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
    with contextlib.suppress(BrokenPipeError):
        assert process.stdin
        process.stdin.close()
