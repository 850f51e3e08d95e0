"""Protocols: named, versioned records of the choices that change a score, and the signatures that show them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from groundscore.core.errors import InputError
from groundscore.core.hashing import digest
from groundscore.core.registry import Registry
from groundscore.schemas.benchmark_info import BenchmarkInfo


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """Provisional as an interface for plug-ins."""

    name: str
    version: int = 1
    headline: tuple[str, ...] = ()  # If empty, the benchmark's tasks choose.
    subgroups: tuple[str, ...] = ()

    rasteriser: str = "coco"
    empty: float = 1.0  # The overlap of an empty prediction with an empty truth.
    hit: str = ">="
    size: int | None = None  # Masks are stretched to a square of this side first.
    instance_canvas: str = "native"  # "square": instances are matched on width x width pixels.
    polygons: str = "stretched"  # "redrawn": on the square of either of those rules, polygons are drawn again.
    decimals: int | None = None  # Each sample's score is rounded before the mean.

    empty_class: float | None = None  # A class with no union, where that differs from `empty`.
    mean_over: str | None = None  # Every metric is computed per value of this tag, then averaged.
    precision_needs_target: bool = False
    # Answers are clicks: a box counts by its centre, two negative coordinates say "nothing there", and null does not.
    clicks: bool = False

    # How predicted tracks meet a video's objects: "united" on both sides, "by-label", or "assigned" one to one.
    track_matching: str = "united"
    most_tracks: int | None = None
    skips_end_frames: bool = False  # A video's first and last frame do not count.


def counted_frames(protocol: Protocol, length: int) -> range:
    """The frames of a video that are scored."""
    ends = int(protocol.skips_end_frames and length > 2)
    return range(ends, length - ends)


_J_AND_F = ("jf", "j", "f")
_BUILT_IN = (
    Protocol(name="default"),
    Protocol(
        name="lensbench",
        headline=("ciou", "prec@0.5", "box_prec@0.5"),
        subgroups=("explicitness", "domain", "cardinality"),
    ),
    Protocol(name="paco-instruct", empty=0.0, headline=("giou", "prec@0.5"), subgroups=("level",)),
    Protocol(
        name="persense-d",
        empty_class=0.0,
        headline=("class_miou", "giou", "count_mae", "count_rmse"),
        subgroups=("label", "density_tier"),
    ),
    Protocol(
        name="few-shot", empty_class=0.0, mean_over="fold", headline=("class_miou", "fb_iou"), subgroups=("fold",)
    ),
    Protocol(name="lvis-count", headline=("count_mae", "matched_box_iou"), subgroups=("density_tier",)),
    Protocol(
        name="plantseg-ood",
        rasteriser="pillow",
        headline=("dice", "matched_mask_iou"),
        subgroups=("difficulty_tier", "plant"),
    ),
    Protocol(name="lens", headline=("accuracy", "box_ap50", "box_prec@0.5"), subgroups=("lens_task", "level")),
    Protocol(name="refcoco", empty=0.0, headline=("ciou", "giou", "prec@0.5", "box_prec@0.5"), subgroups=("split",)),
    Protocol(
        name="grefcoco", precision_needs_target=True, headline=("giou", "ciou", "n_acc", "t_acc"), subgroups=("split",)
    ),
    Protocol(name="reasonseg", rasteriser="opencv", headline=("giou", "ciou"), subgroups=("is_sentence",)),
    Protocol(name="davis-semi-supervised", headline=_J_AND_F, track_matching="by-label", skips_end_frames=True),
    Protocol(name="davis-unsupervised", headline=_J_AND_F, track_matching="assigned", most_tracks=20),
    Protocol(name="ref-davis", headline=_J_AND_F, track_matching="assigned", most_tracks=20, subgroups=("annotator",)),
    Protocol(name="mevis", headline=_J_AND_F),
    Protocol(name="revos", headline=_J_AND_F, decimals=4, mean_over="type", subgroups=("type",)),
    Protocol(
        name="screenspot",
        clicks=True,
        headline=("point_acc",),
        subgroups=("ui_type", "group", "group+ui_type", "platform+data_type"),
    ),
    Protocol(
        name="osworld-g",
        clicks=True,
        headline=("point_acc",),
        subgroups=(
            "box_type",
            "text_matching",
            "element_recognition",
            "layout_understanding",
            "fine_grained_manipulation",
        ),
    ),
    Protocol(name="fsc-147", headline=("count_mae", "count_rmse", "count_nae")),
    Protocol(name="saco", headline=("cgf1", "pmf1", "il_mcc")),
    Protocol(name="saco-video", headline=("cgf1", "pmf1", "il_mcc")),
)
PROTOCOLS = Registry[Protocol]("protocol", {protocol.name: protocol for protocol in _BUILT_IN})


def _whole_number(off: str, most: int) -> Callable[[str], int | None]:
    def parse(text: str) -> int | None:
        if text != off and not 0 < int(text) <= most:
            raise ValueError
        return None if text == off else int(text)

    return parse


_RASTERISERS = {"coco": "coco", "pycocotools": "coco", "pillow": "pillow", "opencv": "opencv"}
RULES: dict[str, tuple[Callable[[str], Any], str]] = {
    "rasteriser": (_RASTERISERS.__getitem__, "coco, pillow or opencv"),
    "empty": (lambda text: {0.0: 0.0, 1.0: 1.0}[float(text)], "0 or 1"),
    "hit": ({">=": ">=", "ge": ">=", ">": ">", "gt": ">"}.__getitem__, ">= or > (also spelt ge and gt)"),
    "size": (_whole_number("native", 16384), "native, or the side of a square, of up to 16,384 pixels"),
    "instance_canvas": ({"native": "native", "square": "square"}.__getitem__, "native or square"),
    "polygons": ({"stretched": "stretched", "redrawn": "redrawn"}.__getitem__, "stretched or redrawn"),
    "decimals": (_whole_number("none", 15), "none, or a number of decimals from 1 to 15"),
    "track_matching": (
        {name: name for name in ("united", "by-label", "assigned")}.__getitem__,
        "united, by-label or assigned",
    ),
}


def parse_rule(name: str, value: object) -> Any:
    parse, allowed = RULES[name]
    try:
        return parse(str(value).strip().lower())
    except (KeyError, ValueError):
        raise InputError(f'"{value}" is no value for the rule {name}. Use {allowed}.') from None


def protocol_of(info: BenchmarkInfo) -> Protocol:
    """The protocol that a benchmark was read under, whatever its name stands for by now."""
    if not info.protocol_fields:
        return replace(PROTOCOLS.get(info.protocol), **info.overrides)
    lists: dict[str, Any] = {name: tuple(info.protocol_fields[name]) for name in ("headline", "subgroups")}
    return Protocol(**info.protocol_fields | lists)


def stored_fields(protocol: Protocol) -> dict[str, Any]:
    """A protocol as JSON values, for `BenchmarkInfo.protocol_fields`."""
    values = {field.name: getattr(protocol, field.name) for field in fields(Protocol)}
    return values | {"headline": list(protocol.headline), "subgroups": list(protocol.subgroups)}


def scoring_rules(protocol: Protocol) -> dict[str, Any]:
    """What of a protocol can change a score. Defaults are left out, so that a rule added later changes no digest."""
    usual = stored_fields(Protocol(name="")) | {"version": None}
    own = stored_fields(replace(protocol, headline=(), subgroups=()))
    return {name: value for name, value in own.items() if value != usual[name]}


def rules_digest(info: BenchmarkInfo, *further: object) -> str:
    """A stored score counts only while this digest of its benchmark's rules stays the same."""
    return digest(scoring_rules(protocol_of(info)) | info.reading_rules, info.format, info.categories, *further)


def signature(info: BenchmarkInfo, signature_fields: Mapping[str, str]) -> str:
    """Two results can be compared if their signatures are equal."""
    protocol = protocol_of(info)
    parts = {
        "truth": info.truth[:6],
        "questions": info.questions[:6] or None,
        "raster": protocol.rasteriser,
        "empty": f"{protocol.empty:g}",
        "hit": protocol.hit,
        "size": protocol.size or "native",
        "canvas": None if protocol.instance_canvas == "native" else protocol.instance_canvas,
        "polygons": None if protocol.polygons == "stretched" else protocol.polygons,
        "decimals": protocol.decimals,
        "tracks": protocol.track_matching if "track_matching" in info.overrides else None,
        **dict(sorted(info.options.items())),
        **dict(sorted(signature_fields.items())),
        "v": protocol.version,
    }
    shown = (name if value == "" else f"{name}:{value}" for name, value in parts.items() if value is not None)
    return "|".join([protocol.name, *shown])
