"""Selects the best-ranked candidate that passes a user's check."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from lpn_tf.core.errors import LpnError
from lpn_tf.core.outputs import CheckResult, Output
from lpn_tf.core.schema import Language, Schema, Values
from lpn_tf.core.syntax import check_syntax
from lpn_tf.inference.check_commands import FileCheck, StreamCheck
from lpn_tf.inference.project import Project

Check = str | Sequence[str | os.PathLike[str]] | Callable[[dict[str, str], str], Any]
"""A command line, its arguments, or a function of the record and the code."""

DEFAULT_CANDIDATES = 16
DEFAULT_TIMEOUT_SECONDS = 10.0
_WIDENING_FACTOR = 4


@contextmanager
def open_check(
    check: Check | None, project: Project | None, schema: Schema, timeout: float
) -> Iterator[Callable[[Values, str], CheckResult]]:
    """Yield a function that checks a candidate. On exit, any process that it started is killed.

    With a `project`, the candidate must parse and its names must resolve. `check` then receives
    it with its imports.
    """
    with _open_user_check(check, schema.language, timeout) as user_check:

        def check_candidate(values: Values, code: str) -> CheckResult:
            record = dict(zip(schema.names, values, strict=True))
            if project is None:
                return user_check(record, code)
            if not check_syntax(code, schema.language):
                return CheckResult(False, f"the code is not valid {schema.language} syntax")
            result = CheckResult(*project.check_names(record, code))
            return user_check(record, project.add_imports(code)) if result.passed else result

        yield check_candidate


@contextmanager
def _open_user_check(
    check: Check | None, language: Language, timeout: float
) -> Iterator[Callable[[dict[str, str], str], CheckResult]]:
    if check is None:
        yield lambda record, code: CheckResult(True)
        return
    if callable(check):
        yield partial(_call_function, check)
        return
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < 1e6:
        raise LpnError(f"check_timeout must be a positive number of seconds, not {timeout!r}")
    try:
        arguments = shlex.split(check) if isinstance(check, str) else [os.fspath(a) for a in check]
    except (ValueError, TypeError) as error:
        raise LpnError(f"check must be a command or a function, not {check!r} ({error})") from None
    if not arguments:
        raise LpnError("the check command is empty")
    if any("{}" in argument for argument in arguments):
        yield FileCheck(arguments, timeout, language)
    else:
        with closing(StreamCheck(arguments, timeout)) as stream_check:
            yield stream_check


def search_with_check(
    batch: Sequence[Values],
    generate_fn: Callable[[Sequence[Values], int], list[list[Output]]],
    check_fn: Callable[[Values, str], CheckResult],
    n_best: int,
    max_attempts: int,
) -> list[list[Output]]:
    """Return each record's candidates, preceded by the selected one, which has `check` set.

    The selected candidate is the first that passes or, if none does, the best-ranked one. The
    search is repeated with more candidates only for the records that have none that passes.

    Args:
        batch: The records.
        generate_fn: Returns up to the given number of ranked candidates for each record.
        check_fn: Checks one candidate.
        n_best: The number of candidates of the first search.
        max_attempts: The maximum number of candidates to check for a record.
    """
    candidates = generate_fn(batch, n_best)
    results: list[dict[str, CheckResult]] = [{} for _ in batch]
    selected = [outputs[0] for outputs in candidates]
    pending = {index: outputs for index, outputs in enumerate(candidates) if not outputs[0].error}
    width = n_best
    while pending:
        failing_indices = []
        for index, outputs in pending.items():
            for output in outputs:
                if output.error or output.code in results[index]:
                    continue
                result = results[index][output.code] = check_fn(batch[index], output.code)
                if result.passed:
                    selected[index] = output
                if result.passed or len(results[index]) == max_attempts:
                    break
            else:
                failing_indices.append(index)
        if not failing_indices or width >= max_attempts:
            break
        width = min(width * _WIDENING_FACTOR, max_attempts)
        wider_candidates = generate_fn([batch[index] for index in failing_indices], width)
        pending = dict(zip(failing_indices, wider_candidates, strict=True))

    ranked = []
    for output, outputs, by_code in zip(selected, candidates, results, strict=True):
        result = by_code.get(output.code, CheckResult(False, output.error))
        others = [other for other in outputs if other.code != output.code]
        ranked.append([replace(output, check=replace(result, attempts=len(by_code))), *others])
    return ranked


def _call_function(function: Callable[..., Any], record: dict[str, str], code: str) -> CheckResult:
    try:
        result = function(record, code)
    except LpnError:
        raise
    except Exception as error:
        raise LpnError(f"the check function raised {error!r}") from error
    match result:
        case CheckResult():
            return result
        case bool():
            return CheckResult(result)
        case (bool(passed), str(message)):
            return CheckResult(passed, message)
        case Mapping() if isinstance(result.get("passed"), bool):
            return CheckResult(result["passed"], str(result.get("message") or ""))
    raise LpnError(
        f"the check function must return a bool or (bool, message), not {repr(result)[:80]}"
    )
