"""The Jinja templates, which escape every value, and the pages' Content-Security-Policy."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files

import jinja2

from lpn_tf.core.outputs import UNCERTAIN, Explanation
from lpn_tf.core.schema import Schema
from lpn_tf.pages import views

_STYLE = files("lpn_tf.pages").joinpath("style.css").read_text(encoding="utf-8")
_STYLE_DIGEST = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_DIGEST}'; form-action 'self'; base-uri 'none'"
)

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lpn_tf.pages", ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(
    style=_STYLE,
    content_security_policy=CONTENT_SECURITY_POLICY,
    uncertainty_threshold=UNCERTAIN,
    views=views,
    zip=zip,
)
TEMPLATES.filters.update(
    escape_control_characters=views.escape_control_characters,
    format_percent="{:.0%}".format,
    format_decimal="{:.1f}".format,
)


def render_playground(
    model_name: str,
    version: int,
    schema: Schema,
    record: Mapping[str, str],
    explanation: Explanation | None = None,
    error: str = "",
) -> str:
    """Return a page with a form filled with `record`, beside its `error` or `explanation`."""
    return TEMPLATES.get_template("playground.html").render(
        title=model_name,
        version=version,
        fields=schema.fields,
        record=record,
        explanation=explanation,
        error=error,
    )
