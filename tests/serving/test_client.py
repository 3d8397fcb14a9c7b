import json
import socket
import subprocess
import sys

import pytest

from lpn_tf import LpnError
from lpn_tf.core.schema import MAX_RECORD_BYTES
from lpn_tf.serving.client import Client


def test_client_prints_what_generate_does_without_tensorflow(server_url, records, expected_outputs):
    script = "import sys; sys.modules['tensorflow'] = None; import lpn_cli.__main__"
    options = ["--server", server_url, "--input", "-", "--json", "--n-best", "3"]
    stdout = subprocess.check_output(
        [sys.executable, "-c", script, "generate", "flags", *options],
        input="\n".join(map(json.dumps, records)),
        text=True,
    )
    for line, output in zip(stdout.splitlines(), expected_outputs, strict=True):
        actual, expected = json.loads(line), output.to_dict()
        alternatives = zip(actual.pop("alternatives"), expected.pop("alternatives"), strict=True)
        for actual_candidate, expected_candidate in [(actual, expected), *alternatives]:
            assert actual_candidate.pop("warnings") == expected_candidate.pop("warnings")
            assert actual_candidate == pytest.approx(expected_candidate, abs=1e-3)


def test_invalid_record_gets_an_error_output(server_url, records, expected_outputs):
    oversized_record = records[0] | {"note": "x" * (MAX_RECORD_BYTES + 1)}
    with Client(server_url, "flags") as client:
        first, oversized, last = client.generate([records[0], oversized_record, records[1]])
    assert [first.code, last.code] == [output.code for output in expected_outputs[:2]]
    assert "over the limit" in oversized.error and not oversized.code


@pytest.mark.parametrize("suffix", ["/", ":predict", "/versions/10"])
def test_url_may_name_the_model(server_url, records, expected_outputs, suffix):
    with Client(f"{server_url.removeprefix('http://')}/v1/models/flags{suffix}") as client:
        assert client.generate(records[:1])[0].code == expected_outputs[0].code


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("flag --field name=a", "404: unknown model 'flag'; did you mean 'flags'"),
        ("flags --field nmae=a", "did you mean 'name'"),
        ("flags --field name=a --n-best 99", "export it with --beam 99"),
        ("flags --field name=a --beam 2", "--beam cannot"),
        ("--field name=a", "the served model's name"),
    ],
)
def test_usage_error_is_one_line(run_cli, server_url, arguments, message):
    result = run_cli("generate", "--server", server_url, *arguments.split())
    assert result.status and result.err.count("\n") == 1 and message in result.err


def test_refused_connection_and_timeout_are_reported():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(LpnError, match="cannot reach"):
            Client(address, "flags")
        listener.listen()
        with pytest.raises(LpnError, match="timed out"):
            Client(address, "flags", timeout=0.05)
