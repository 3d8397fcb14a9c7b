"""The `error` and `warnings` of each record, built in the graph so that an export has them too."""

from collections.abc import Sequence

import tensorflow as tf

from lpn_tf.core.schema import MAX_RECORD_BYTES
from lpn_tf.preprocessing.field_profile import ValueFlags


def get_size_errors(values: tf.Tensor, names: Sequence[str]) -> tf.Tensor:
    """Return an error, or "", for each record of [batch, fields] `values`."""
    sizes = tf.strings.length(values)
    limit = f"the limit of {MAX_RECORD_BYTES:,} bytes"
    messages = [f"field {name!r} brings the record over {limit}" for name in names]
    is_too_large = tf.reduce_sum(sizes, 1) > MAX_RECORD_BYTES
    return tf.where(is_too_large, tf.gather(messages, tf.argmax(sizes, 1)), "")


def add_missing_field_errors(
    errors: tf.Tensor, flags: ValueFlags, names: Sequence[str]
) -> tf.Tensor:
    """Give each record that has no error yet one that names its empty required fields."""
    template = "field {!r} is empty, but the code depends on it and no training example lacked it"
    return tf.where(errors == "", _join_messages(names, "; ", (flags.is_missing, template)), errors)


def describe_output(
    errors: tf.Tensor,
    flags: ValueFlags,
    names: Sequence[str],
    unsafe_fields: tf.Tensor,
    omitted_fields: tf.Tensor,
    is_fallback: tf.Tensor,
    is_found: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the [batch] errors and warnings for the best output of each record.

    Args:
        errors: [batch], the errors so far, which take precedence.
        flags: The comparison of each value with its field's profile.
        names: The fields' names.
        unsafe_fields: [batch, n], the ids of the fields that it copies unsafely, padded with 0.
        omitted_fields: [batch, m], likewise those that it fails to copy.
        is_fallback: [batch], whether it comes from the fallback search.
        is_found: [batch], whether there is an output.
    """
    is_unsafe, is_omitted = (
        tf.reduce_any(field_ids[..., None] == tf.range(1, len(names) + 1), 1)
        for field_ids in (unsafe_fields, omitted_fields)
    )
    output_errors = _join_messages(
        names,
        "; ",
        (is_unsafe, "field {!r} has characters that cannot be escaped where the code copies it"),
        (is_omitted & flags.is_irregular, "field {!r} has a value that the model failed to copy"),
    )
    output_errors = tf.where(is_found, output_errors, "the search found no well-nested code")
    errors = tf.where(errors == "", output_errors, errors)
    warnings = _join_messages(
        names,
        "\n",
        (flags.has_unseen_category, "field {!r} has a value that no training example had"),
        (flags.has_unseen_shape, "field {!r} has characters or a length unseen in training"),
        (is_omitted, "field {!r} is not in the code, although every training example copied it"),
    )
    fallback_warning = (
        "the most probable code was invalid, so this code may omit part of the record"
    )
    warnings = tf.where(is_fallback, tf.strings.strip(fallback_warning + "\n" + warnings), warnings)
    return errors, tf.where(errors == "", warnings, "")


def _join_messages(
    names: Sequence[str], separator: str, *cases: tuple[tf.Tensor, str]
) -> tf.Tensor:
    """Join the messages of each record, given ([batch, fields] flags, template) `cases`."""
    messages = [template.format(name) + separator for _, template in cases for name in names]
    selected = tf.where(tf.concat([flags for flags, _ in cases], 1), messages, "")
    return tf.strings.regex_replace(tf.strings.reduce_join(selected, 1), f"{separator}$", "")
