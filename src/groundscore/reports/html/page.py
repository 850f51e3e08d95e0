"""The page. The templates escape all text, and the policy allows only our own script and style."""

import base64
import hashlib
from collections.abc import Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from groundscore.core.errors import plural
from groundscore.reports.html import charts
from groundscore.reports.html.content import Gallery, Section
from groundscore.reports.html.training import training_plots
from groundscore.reports.viewer import bundle
from groundscore.reports.viewer.sizes import clip

_PACKAGE = "groundscore.reports.html"


def _policy_hash(source: str) -> str:
    """What a Content Security Policy must list to allow this inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _gallery_data(gallery: Gallery) -> dict[str, Any]:
    data = {name: getattr(gallery, name) for name in ("models", "groups", "photos", "samples")}
    return data | {"leftOut": gallery.left_out}


def render_page(title: str, sections: Sequence[Section], warnings: Sequence[str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: bundle.asset(_PACKAGE, name)),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"clip": clip, "plural": plural, "gallery_data": _gallery_data}
    environment.globals |= {"charts": charts, "training_plots": training_plots}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style, script = bundle.style(_PACKAGE, "style.css"), bundle.script(_PACKAGE, "gallery.js")
    policy = (
        f"default-src 'none'; img-src data:; style-src {_policy_hash(style)}; script-src {_policy_hash(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    return environment.get_template("page.html").render(
        title=title,
        sections=sections,
        warnings=warnings,
        policy=Markup(policy),
        style=Markup(style),
        script=Markup(script),
    )
