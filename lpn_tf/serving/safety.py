"""Validating a SavedModel's graph before it runs. A graph can write files or call Python."""

from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files

from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef

from lpn_tf.core.errors import LpnError

ALLOWED_OPS = frozenset(files("lpn_tf.serving").joinpath("ops.txt").read_text().split())
"""Every op that `export` writes."""
FILE_WRITE_OPS = frozenset({"SaveV2", "MergeV2Checkpoints"})
FILE_READ_OPS = frozenset({"RestoreV2"})


def extract_safe_subgraph(
    graph: GraphDef, inference_targets: Sequence[str], restore_op: str
) -> GraphDef:
    """Return the subgraph that a server runs. Raise `LpnError` if it could write a file.

    Args:
        graph: A SavedModel's graph.
        inference_targets: The signatures' tensors and the init op, which must not read a file.
        restore_op: The op that reads the weights.
    """
    subgraph = _extract_subgraph(graph, [*inference_targets, restore_op])
    forbidden_ops = (
        (_collect_ops(graph) - ALLOWED_OPS)
        | (_collect_ops(subgraph) & FILE_WRITE_OPS)
        | (_collect_ops(_extract_subgraph(subgraph, inference_targets)) & FILE_READ_OPS)
    )
    if forbidden_ops:
        names = ", ".join(map(repr, sorted(forbidden_ops)[:5]))
        raise LpnError(f"the graph would run ops that `lpn-tf export` does not write: {names}")
    return subgraph


def _collect_ops(graph: GraphDef) -> set[str]:
    bodies = [graph.node, *(function.node_def for function in graph.library.function)]
    return {node.op for body in bodies for node in body}


def _extract_subgraph(graph: GraphDef, targets: Iterable[str]) -> GraphDef:
    """Return the nodes that `targets` depend on, and the functions that those nodes can call."""
    nodes = {node.name: node for node in graph.node}
    functions = {function.signature.name: function for function in graph.library.function}
    subgraph, pending = GraphDef(versions=graph.versions), list(targets)
    while pending:
        if (node := nodes.pop(pending.pop().lstrip("^").partition(":")[0], None)) is not None:
            subgraph.node.append(node)
            pending += node.input
    pending = list(_find_callees(subgraph.node))
    while pending:
        if (function := functions.pop(pending.pop(), None)) is not None:
            subgraph.library.function.append(function)
            pending += _find_callees(function.node_def)
    return subgraph


def _find_callees(nodes: Iterable[NodeDef]) -> Iterator[str]:
    def find_function_names(attributes: Iterable[AttrValue]) -> Iterator[str]:
        for value in attributes:
            for function in [value.func] if value.HasField("func") else value.list.func:
                yield function.name
                yield from find_function_names(function.attr.values())

    for node in nodes:
        yield from find_function_names(node.attr.values())
