"""The version of stored files, and the upgrade of those of each released version."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

FORMAT = 9
RELEASED_FORMATS = (4, 8, FORMAT)
RELEASED_DEFAULTS = {"unit_probability": 0, "keywords": False, "reverse": 0, "lexical": 0}
"""The values, in a run of format 4 or 8, of the derived settings that it may not have stored."""

_VOCABULARY_KEYS = {
    "offered": "predictor_field_mask",
    "balanced": "is_well_nested",
    "singletons": "singleton_ids",
    "alphabet": "subwords",
    "embedded": "substring_fields",
    "history": "has_history",
    "recalled": "history_only_ids",
}
_PROGRESS_KEYS = {
    "examples": "example_count",
    "seconds": "elapsed_seconds",
    "done": "progress_fraction",
    "evaluations": "evaluation_count",
    "stale": "evaluations_without_improvement",
    "scoring": "total_evaluation_seconds",
    "last_scoring": "last_evaluation_seconds",
}
_WEIGHT_RENAMES = (
    (r"^network/reverse/", "reverse/"),
    (r"(source_|target_|/)tap(_\d)?_embedding$", r"\1depthwise_kernel\2"),
    (r"_embedding$", "_embedding/embeddings"),
    (r"merge$", "attention_output"),
    (r"/expand$", "/feedforward_intermediate"),
    (r"/contract$", "/feedforward_output"),
    (r"/readout$", "/score"),
    (r"/history/(state|context)_output$", r"/history/\1_gate"),
    (r"/history/output$", "/history/projection"),
    (r"^network/(generate/|select/|)output$", r"network/\1logits"),
    (r"^network/(input|recurrent)$", r"network/decoder_\1"),
    (r"^network/bias$", "network/decoder_input/bias"),
    (r"/(generate|select)/bias$", r"/\1/logits/bias"),
    (r"/(attention|copy_text_\d+)/bias$", r"/\1/key/bias"),
    (r"/(forward|backward)_bias$", r"/\1_input/bias"),
    (r"/c2w/(kernel|bias)$", r"/c2w/projection/\1"),
    (r"/fields/(kernel|bias)_(\d+)$", r"/fields/projection_\2/\1"),
    (r"^(?!.*(embeddings|kernel(_\d)?|bias)$)(.*)$", r"\3/kernel"),
)
"""Applied in order to the name of a weight of format 4 or 8."""
_OPTIMIZER_SLOTS = {
    "muon": ("momentum", "velocity"),
    "adam": ("momentum", "velocity"),
    "adadelta": ("accumulated_grad", "accumulated_delta_var"),
    "sgd": (),
}


def upgrade_json(data: dict[str, Any]) -> None:
    """Upgrade the contents of `model.json` or `run.json` to FORMAT, in place."""
    if data["format"] == 4:
        settings = data["config"] if "config" in data else data["identity"]
        if settings["system"] == "recurrent":
            settings["first_context"] = False
        # `identity` gains no settings, so that the command that started a run still resumes it.
        if "config" in data:
            settings |= {"blanks": 0.0, "retype": 0.0, "min_symbols": 0}
            for field in data["schema"]["fields"]:
                field["lower"] = False
    if data["format"] < FORMAT and "identity" in data:
        data["has_released_defaults"] = True
    if data["format"] < FORMAT and "vocabulary" in data:
        data["vocabulary"] = _upgrade_vocabulary(data["vocabulary"], data["schema"])


def upgrade_arrays(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return weights or a checkpoint with the names of FORMAT. The names identify their format."""
    if "network/symbol_embedding" not in arrays:
        return arrays
    return {_upgrade_array_name(name): array for name, array in arrays.items()}


def upgrade_optimizer_state(arrays: dict[str, np.ndarray], optimizer: str) -> None:
    """Name a checkpoint's optimizer variables, which formats 4 and 8 number, in place."""
    if "optimizer/0" not in arrays:
        return
    names = ["iteration", "learning_rate"]
    for path, weight in arrays.items():
        if path.startswith(("network/", "reverse/")):
            has_muon = optimizer == "muon" and weight.ndim == 2
            has_muon = has_muon and not re.search("embedding|depthwise", path)
            slots = _OPTIMIZER_SLOTS[optimizer][: 1 if has_muon else 2]
            names += [f"{path.replace('/', '_')}_{slot}" for slot in slots]
    arrays |= {f"optimizer/{name}": arrays.pop(f"optimizer/{i}") for i, name in enumerate(names)}


def _upgrade_array_name(name: str) -> str:
    prefix, _, rest = name.partition("/")
    if prefix == "progress":
        return f"progress/{_PROGRESS_KEYS.get(rest, rest)}"
    if prefix == "average":
        return f"average/{_upgrade_array_name(rest)}"
    for pattern, replacement in _WEIGHT_RENAMES if prefix == "network" else ():
        name = re.sub(pattern, replacement, name)
    return name


def _upgrade_vocabulary(old: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Rename the keys, and add profiles that claim no more than the input words show."""
    vocabulary = {_VOCABULARY_KEYS.get(key, key): value for key, value in old.items()}
    # A special character that is an input word may be source code, and is copied as before.
    verbatim = "".join(c for c in "\"'\\{}" if c in old["words"]) + "\n\t"
    text_syntax = "unknown-escapes" if old["balanced"] else "no-literals"
    return vocabulary | {
        "field_profiles": [{"verbatim_characters": verbatim} for _ in schema["fields"]],
        "syntax": text_syntax if schema["language"] == "text" else schema["language"],
        "follows_grammar": old["balanced"] and schema["language"] != "text",
        "split_unspaced": False,
    }
