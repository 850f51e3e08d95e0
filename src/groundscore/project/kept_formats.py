"""A stored benchmark whose files are now recognised as another format.

A format decides each sample's task and prompt, so a switch would ask every model again. Only the user may decide that.
"""

from groundscore.store.manifest import BenchmarkRecord, Manifest


def must_keep_format(name: str, head: Manifest) -> bool:
    """Whether it was kept before, or the store has answers of a model that was called for it or for a subset of it."""
    if head.benchmarks[name].recognised_format:
        return True
    family = {name}
    while subsets := {other for other, record in head.benchmarks.items() if record.parent in family} - family:
        family |= subsets
    return any(unit.journal and unit.journal_rows for benchmark, _, unit in head.all_units() if benchmark in family)


def kept_format_warning(name: str, stored: str, recognised: str) -> str:
    return (
        f"{name}: its files fit the format {recognised}, but it is still read as {stored}, as when its models were "
        f'asked. Give the benchmark format = "{stored}" to stay, or format = "{recognised}" to switch and ask '
        "them again."
    )


def standing_warnings(name: str, record: BenchmarkRecord) -> list[str]:
    """What every run says of a benchmark that it need not read again."""
    return [kept_format_warning(name, record.info.format, record.recognised_format)] if record.recognised_format else []


def switched_format_warning(name: str, stored: str, recognised: str) -> str:
    return (
        f"{name}: its files are now read in the format {recognised}, and no longer as {stored}, so its figures may "
        f'change. To go back, give the benchmark format = "{stored}".'
    )
