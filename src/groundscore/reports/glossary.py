"""What the names on a page mean: metrics, LENS's task codes, and the parts of a signature."""

from collections.abc import Iterable, Sequence

from groundscore.reports.labels import paper_name
from groundscore.scoring.metrics import Metric

Entry = tuple[str, str]

_LENS_TASKS = {
    "OC": "object counting",
    "OD": "object detection",
    "OE": "object existence",
    "RE": "relations between objects",
    "VG": "visual grounding",
    "OCR": "reading text in the image",
    "SRC": "spatial relations",
    "SKI": "scene knowledge",
}
_SIGNATURE_PARTS = {
    "truth": "A digest of the true answers.",
    "questions": "A digest of the prompts and options.",
    "raster": "The library whose rule turns polygons into pixels.",
    "empty": "The overlap of an empty answer with an empty truth.",
    "hit": "How an IoU is compared with a threshold.",
    "size": "The size at which masks are compared.",
    "canvas": "The canvas on which instances are matched.",
    "polygons": "Polygons are drawn again on that canvas, rather than stretched.",
    "decimals": "Each sample's score is rounded to this many decimals.",
    "tracks": "How predicted tracks are matched with a video's objects.",
    "annotators": "How many annotators there are. Each sample is scored against the one that suits the model best.",
    "areas": "A digest of the true objects' stated areas.",
    "frequencies": "A digest of how frequent the true objects' classes are said to be.",
    "excluded": "How many samples the project leaves out.",
    "tags": "A digest of the tags that the project adds.",
    "subset": "How many samples this subset has, of all in the benchmark's files.",
    "judge": "The model that graded open answers.",
    "extractor": "The model that read the replies that the rules could not.",
    "imported": "The overlaps were computed elsewhere.",
    "v": "The protocol's version.",
}


def glossary(metrics: Sequence[Metric], signatures: Iterable[str], *, has_lens_tasks: bool) -> dict[str, list[Entry]]:
    """Terms with their meanings, under headings."""
    sections = {
        "Metrics": [(metric.name, about_metric(metric)) for metric in metrics],
        "LENS's tasks": list(_LENS_TASKS.items()) if has_lens_tasks else [],
        "The signature: two figures are comparable if theirs are equal": _signature_entries(signatures),
    }
    return {heading: entries for heading, entries in sections.items() if entries}


def about_metric(metric: Metric) -> str:
    about = metric.about if metric.threshold is None else metric.about.replace(" T.", f" {metric.threshold:g}.")
    if metric.limit is not None:
        about = about.replace(" K ", f" {metric.limit} ")
    in_papers = "" if paper_name(metric) == metric.name else f"{paper_name(metric)}. "
    unit = "In percent; " if metric.is_share else "In its own unit; "
    direction = "nearer to zero" if metric.better == "nearer" else metric.better
    return f"{in_papers}{about} {unit}{direction} is better.".strip()


def _signature_entries(signatures: Iterable[str]) -> list[Entry]:
    entries = {}
    for protocol, *parts in (signature.split("|") for signature in signatures):
        if protocol == "published":
            continue
        entries[protocol] = "The protocol, which is a named set of the rules that follow."
        for part in parts:
            other = "An option of the benchmark's layout, or the version of a metric."
            entries[part] = _SIGNATURE_PARTS.get(part.partition(":")[0], other)
    return list(entries.items())
