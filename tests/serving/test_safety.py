import hashlib
import re
import shutil

import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework import kernels, op_def_registry

from lpn_tf import LpnError
from lpn_tf.serving.safety import ALLOWED_OPS, FILE_READ_OPS, FILE_WRITE_OPS
from lpn_tf.serving.server import load_servable

# The SHA-256 of the sorted, space-separated op names in `tf.raw_ops` of TensorFlow 2.20.0, the
# version in TF Serving 2.20. When a new TensorFlow adds ops, list them in OPS_ADDED_AFTER_2_20.
OPS_DIGEST_2_20 = "59e1a4d567a019e861544d9268cce07332abe762f54d5a006b1b3d7fa407e88c"
OPS_ADDED_AFTER_2_20 = {
    "DecodeJxl",
    "XlaSparseDenseMatmulPositionalWeightedGradWithAdagradAndCsrInput",
    "XlaSparseDenseMatmulPositionalWeightedWithCsrInput",
}


def test_allowed_ops_exist_in_tensorflow_2_20():
    ops = {name for name in dir(tf.raw_ops) if name[0].isupper()} - OPS_ADDED_AFTER_2_20
    assert hashlib.sha256(" ".join(sorted(ops)).encode()).hexdigest() == OPS_DIGEST_2_20
    assert ALLOWED_OPS - ops == set()


def test_allowed_ops_have_a_cpu_kernel_and_need_no_other_runtime():
    for op in ALLOWED_OPS:
        devices = {k.device_type for k in kernels.get_registered_kernels_for_op(op).kernel}
        assert devices & {"CPU", "DEFAULT"}, op
        assert not re.search("PyFunc|Xla|Cudnn|TPU|Dataset|Iterator|Collective|Nccl", op)


def test_only_the_checkpoint_ops_take_a_file_path():
    def takes_path(op):
        definition = op_def_registry.get(op)
        names = [item.name for item in (*definition.input_arg, *definition.attr)]
        return any(re.search("file|prefix|path|dir$|output_stream", name) for name in names)

    assert takes_path("WriteFile") and takes_path("InitializeTableFromTextFileV2")
    assert set(filter(takes_path, ALLOWED_OPS)) == FILE_READ_OPS | FILE_WRITE_OPS


@pytest.mark.parametrize(
    ("op", "function_name"),
    [
        ("WriteFile", "traced_save"),
        ("EagerPyFunc", "while"),
        ("SaveV2", "while"),
        ("SaveV2", "traced_restore"),
        ("RestoreV2", "while"),
    ],
)
def test_export_with_a_forbidden_op_is_rejected(version_directory, tmp_path, op, function_name):
    path = shutil.copytree(version_directory, tmp_path / "1") / "saved_model.pb"
    saved_model = SavedModel.FromString(path.read_bytes())
    for function in saved_model.meta_graphs[0].graph_def.library.function:
        if function_name in function.signature.name:
            function.node_def.add(name="added", op=op)
    path.write_bytes(saved_model.SerializeToString())
    with pytest.raises(LpnError, match=f"would run ops .*'{op}'"):
        load_servable(path.parent)


def test_export_whose_init_op_writes_a_file_is_rejected(version_directory, tmp_path):
    path = shutil.copytree(version_directory, tmp_path / "1") / "saved_model.pb"
    saved_model = SavedModel.FromString(path.read_bytes())
    meta_graph = saved_model.meta_graphs[0]
    (init_op,) = meta_graph.signature_def["__saved_model_init_op"].outputs.values()
    next(node for node in meta_graph.graph_def.node if node.name == init_op.name).op = "SaveV2"
    path.write_bytes(saved_model.SerializeToString())
    with pytest.raises(LpnError, match=r"would run ops .*'SaveV2'"):
        load_servable(path.parent)
