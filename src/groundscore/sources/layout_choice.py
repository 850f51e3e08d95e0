"""Which layout reads a benchmark, and under which rules and options."""

from dataclasses import replace
from itertools import chain, islice

from groundscore.core.errors import InputError, unknown
from groundscore.files import paths
from groundscore.schemas.benchmark_info import BenchmarkInfo
from groundscore.schemas.options import TruthOptions
from groundscore.scoring.protocols import PROTOCOLS, RULES, parse_rule, stored_fields
from groundscore.sources.base import SOURCES, Origin, Source
from groundscore.sources.layouts import hub_refcoco


def choose_source(origin: Origin, options: TruthOptions) -> tuple[str, Source]:
    """The layout that the user named, or else the one that is recognised, and its source."""
    on_disk = origin._frame is None
    layout = options.format or (recognise(origin) if on_disk else _recognise_frame(origin))
    source = SOURCES.get(layout)()
    if not source._reads_frames:
        origin._search.refuse_key(f"the format {layout} finds its own rows")
    if not on_disk and not source._reads_frames:
        raise InputError(
            f"the format {layout} is read from its files. For rows in memory, name its `protocol` instead."
        )
    if options.split and not source.has_splits:
        raise InputError(
            f"{paths.shown(origin.path)}: the format {layout} has no splits to choose from. "
            f"Leave out {options.option('split')}."
        )
    return layout, source


def recognise(origin: Origin) -> str:
    """The one layout whose structure the path has, else `samples`."""

    def fits(name: str) -> bool:
        try:
            source = SOURCES.get(name)()
            # Naming a list says that the document is read as plain rows, whatever else it holds.
            return (source._reads_frames or origin._search.key is None) and source.recognises(origin)
        except InputError:  # The layout that does read the path will say what is wrong with it.
            return False

    fitting = [name for name in SOURCES.names() if fits(name)]
    if len(fitting) > 1:
        formats = " and ".join(fitting)
        raise InputError(
            f"{paths.shown(origin.path)} fits the formats {formats}. Choose with {origin._option('format')}."
        )
    return fitting[0] if fitting else "samples"


def _recognise_frame(origin: Origin) -> str:
    """The layout of rows in memory. Of the built-in ones, only Hugging Face's RefCOCO is loaded that way."""
    assert origin._frame is not None
    first = list(islice(origin._frame, 1))
    origin._frame = chain(first, origin._frame)
    return "hub-refcoco" if first and hub_refcoco.fits_rows(first[0], origin) else "samples"


def apply_settings(layout: str, source: Source, origin: Origin, options: TruthOptions) -> BenchmarkInfo:
    """Sort the option `set` into the protocol's rules, which are returned, and the layout's, which go to `origin`."""
    overrides = {}
    origin.options = dict(source.options)
    for given, value in options.set.items():
        name = given.strip().lower().replace("rasterizer", "rasteriser")
        if name in RULES:
            overrides[name] = parse_rule(name, value)
        elif name in source.options:
            origin.options[name] = value
        else:
            where = f"{options.option('set')} with the format {layout}"
            raise unknown("setting", given, [*RULES, *source.options], where=where)
    protocol = PROTOCOLS.get(options.protocol or source.protocol)
    rules = stored_fields(replace(protocol, **overrides))
    return BenchmarkInfo(
        layout, protocol.name, overrides, protocol_fields=rules, metrics=list(options.metrics), by=list(options.by)
    )
