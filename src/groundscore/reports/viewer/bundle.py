"""The viewer's script and style, to which the report and the explorer each add their own."""

from importlib.resources import files

_SCRIPTS = ("page.js", "outlines.js", "drawing.js", "cards.js", "zooming.js", "frames.js", "viewer.js")
_STYLES = ("page.css", "viewer.css")


def asset(package: str, name: str) -> str:
    return files(package).joinpath("assets", name).read_text("utf-8")


def script(package: str, *names: str) -> str:
    return '"use strict";\n' + _joined(_SCRIPTS, package, names)


def style(package: str, *names: str) -> str:
    return _joined(_STYLES, package, names)


def _joined(shared: tuple[str, ...], package: str, own: tuple[str, ...]) -> str:
    texts = [asset("groundscore.reports.viewer", name) for name in shared]
    return "\n".join(texts + [asset(package, name) for name in own])
