"""Finding the SavedModel to serve, and listening on a port."""

import os
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, override

import uvicorn

from lpn_tf import runtime, zoo
from lpn_tf.core import storage
from lpn_tf.core.errors import LpnError
from lpn_tf.inference.export_layout import (
    SOURCE_MODEL_DIRECTORY,
    get_served_name,
    list_versions,
    parse_version,
)
from lpn_tf.inference.model import Model, load
from lpn_tf.serving.app import build_app
from lpn_tf.serving.protocol import is_loopback_host
from lpn_tf.serving.scheduler import SHUTDOWN_GRACE_SECONDS, Scheduler

if TYPE_CHECKING:
    from lpn_tf.serving.servable import Servable

KEEP_ALIVE_SECONDS = 75
"""Longer than clients keep an idle connection. With equal timeouts, a request can be reset."""


def serve(
    model: str | Path,
    host: str = "127.0.0.1",
    port: int = 8501,
    ready: Callable[[Server], object] = lambda _: None,
) -> None:
    """Serve TF Serving's REST API until a signal arrives or `Server.stop` is called.

    Args:
        model: An export directory, one version in it, or a model to export first.
        host: The address to listen on.
        port: The port, or 0 for any free port.
        ready: Called once the model is loaded.
    """
    with create_listener(host, port) as listener:
        server = Server(load_servable(model), listener)
        ready(server)
        server.run([listener])


class Server(uvicorn.Server):
    """An HTTP server for one model.

    Attributes:
        servable: The model.
        url: The playground's address.
        loopback_only: Whether only this machine can reach the server.
    """

    def __init__(self, servable: Servable, listener: socket.socket) -> None:
        host, port = listener.getsockname()[:2]
        self.servable, self.loopback_only = servable, is_loopback_host(host)
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._scheduler = Scheduler(servable)
        config = uvicorn.Config(
            build_app(self._scheduler, loopback_only=self.loopback_only),
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            # This bounds the wait for a client that does not read its response.
            timeout_graceful_shutdown=SHUTDOWN_GRACE_SECONDS + 1,
        )
        super().__init__(config)

    def stop(self) -> None:
        """Start a shutdown, from any thread."""
        self.should_exit = True

    @override
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._scheduler.begin_shutdown()
        await super().shutdown(sockets)


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening socket."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except socket.gaierror, UnicodeError:
        raise LpnError(f"cannot listen on {host!r}: there is no such host") from None
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise LpnError(f"cannot listen on {host} port {port}: {cause}") from None
    # Otherwise each response's body waits for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def load_servable(model: str | Path) -> Servable:
    """Load a version directory, an export directory's newest version, or a model's new export."""
    path = Path(model)
    if (path / "saved_model.pb").exists() or (path / SOURCE_MODEL_DIRECTORY).exists():
        directory = path.resolve()
        if (version := parse_version(directory.name)) is not None:
            return _load_version(path, get_served_name(directory.parent), version)
        return _load_version(path, get_served_name(directory), 1)
    if path.is_dir() and not (path / storage.MODEL_CONFIG_FILE).exists():
        if versions := list_versions(path):
            return _load_version(versions[max(versions)], get_served_name(path), max(versions))
        if not zoo.find_model_directory(model):
            raise LpnError(f"{path} has no model; give the output of `lpn-tf train` or `export`")
    source_model = load(model)
    with tempfile.TemporaryDirectory() as export_directory:
        directory = source_model.export(export_directory)
        return _load_version(directory, get_served_name(source_model.directory), 1, source_model)


def _load_version(
    directory: Path, name: str, version: int, source_model: Model | None = None
) -> Servable:
    if not (directory / SOURCE_MODEL_DIRECTORY).is_dir():
        raise LpnError(
            f"{directory} was not written by `lpn-tf export`: it has no {SOURCE_MODEL_DIRECTORY}"
        )
    source_model = source_model or Model(directory / SOURCE_MODEL_DIRECTORY)
    runtime.start_tensorflow()
    from lpn_tf.serving.servable import Servable

    return Servable(directory, source_model, name, version)
