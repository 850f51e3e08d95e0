"""Names that stand for several metrics, in the order in which their benchmark's own scorer prints them."""

from collections.abc import Iterable

_AP = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large")
_AR_BY_SIZE = ("ar_small", "ar_medium", "ar_large")
_FIGURES = {
    "coco": (*_AP, "ar@1", "ar@10", "ar@100", *_AR_BY_SIZE),
    "lvis": (*_AP, "ap_rare", "ap_common", "ap_frequent", "ar@300", *_AR_BY_SIZE),
}
METRIC_SETS = {
    f"{benchmark}_{shape}": tuple(f"{shape}_{figure}" for figure in figures)
    for benchmark, figures in _FIGURES.items()
    for shape in ("box", "mask")
}


def spelt_out(names: Iterable[str]) -> list[str]:
    """The names, with each set's metrics in its place."""
    return [member for name in names for member in METRIC_SETS.get(name.strip().lower(), (name,))]
