"""TensorFlow's start-up, thread pools and executor, configured for graphs of many small ops."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from lpn_tf.core.errors import LpnError

EXECUTOR_TYPE = "SINGLE_THREADED_EXECUTOR"


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use."""
    return os.process_cpu_count() or 1


def start_tensorflow() -> None:
    """Import TensorFlow without log noise, unless the program has already imported it.

    Environment variables that are already set take precedence over the defaults here.
    """
    backend = os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    if backend != "tensorflow":
        raise LpnError(
            f"lpn-tf requires Keras's TensorFlow backend, but KERAS_BACKEND is {backend!r}; "
            "unset it, or set it to 'tensorflow'"
        )
    if "tensorflow" in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # The pooling allocator avoids page faults, which otherwise take a third of a training step.
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    # oneDNN compiles a kernel for each new shape, and our shapes change at every step.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    cpu_count = get_cpu_count()
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(1 if cpu_count < 4 else cpu_count))
    with _suppress_native_stderr(), pause_garbage_collection():
        import tensorflow as tf

        tf.config.list_physical_devices()
        gc.freeze()  # The import creates a million long-lived objects.
    tf.get_logger().setLevel("ERROR")


def make_single_threaded_function(function: Callable, signature: tuple | None = None) -> Callable:
    """Return a graph function whose ops run sequentially on one CPU thread.

    The default executor takes longer to schedule a small op than to run it. The executor is an
    attribute of the call op, so it also applies in a SavedModel unless the call is inlined.
    """
    import tensorflow as tf

    graph_function = tf.function(
        function, signature, autograph=False, experimental_attributes={"_noinline": True}
    )

    def call(*arguments: Any) -> Any:
        with tf.device("CPU:0"), tf.experimental.function_executor_type(EXECUTOR_TYPE):
            return graph_function(*arguments)

    return call


def run_if[T](condition: Any, function: Callable[[], T], default: T) -> T:
    """Return `function()` if the scalar tensor `condition` holds, and otherwise `default`.

    Use it instead of `tf.cond` in a single-threaded function. The `If` op waits for another thread
    of the pool, so concurrent calls that occupy every thread would deadlock. `While` runs inline.
    """
    import tensorflow as tf

    shapes = tf.nest.map_structure(lambda x: tf.TensorShape([None] * x.shape.rank), default)
    return tf.while_loop(
        lambda is_pending, _: is_pending,
        lambda *_: (tf.constant(False), function()),
        (tf.convert_to_tensor(condition), default),
        shape_invariants=(tf.TensorShape([]), shapes),
    )[1]


@contextmanager
def disable_grappler() -> Iterator[None]:
    """Disable TensorFlow's graph optimizer.

    It orders sums differently in each process, which makes training irreproducible. It also adds
    seconds of start-up time, and does not speed up a training step.
    """
    import tensorflow as tf

    previous = tf.config.optimizer.get_experimental_options()["disable_meta_optimizer"]
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": previous})


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Pause the collector, which would repeatedly scan the many objects that a block creates."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _suppress_native_stderr() -> Iterator[None]:
    """Redirect descriptor 2, which TensorFlow's libraries write to before reading a log level."""
    sys.stderr.flush()
    saved_descriptor = os.dup(2)
    with open(os.devnull, "wb") as null_device:
        os.dup2(null_device.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)
