"""What the user adds to a benchmark from outside its own files: ids to leave out, and further tags."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import msgspec
import polars as pl

from groundscore.core.errors import InputError, first_few, plural
from groundscore.core.hashing import digest, digest_bytes
from groundscore.files import id_lists, paths
from groundscore.files.inputs import Files
from groundscore.schemas.options import TruthOptions
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.id_index import IdIndex
from groundscore.sources import tags
from groundscore.sources.tag_files import read_tag_file

# Given a file and some of its ids, it returns those that no other benchmark which shares that file has.
NotElsewhere: TypeAlias = Callable[[str, pl.Series], pl.Series]


@dataclass(frozen=True)
class Amendments:
    exclude_file: str | None = None
    excluded: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    tags_file: str | None = None
    tags: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema={"sample_id": pl.String}))  # Typed.

    @cached_property
    def excluded_index(self) -> IdIndex:
        return IdIndex(self.excluded)

    def joined_to(self, frame: pl.DataFrame, name: str) -> pl.DataFrame:
        """The frame of a benchmark's samples, with the further tags at its end."""
        if self.tags.width == 1:
            return frame
        if clashes := [tag for tag in self.tags.columns[1:] if tag in frame.columns]:
            raise InputError(
                f'{paths.shown(self.tags_file or "")} has a column "{clashes[0]}", but {name} has such a tag already. '
                "Rename the column, or remove it."
            )
        return frame.join(self.tags, on="sample_id", how="left", maintain_order="left")

    def refuse_excluding_all(self, name: str) -> InputError:
        return InputError(f"{paths.shown(self.exclude_file or '')} excludes every sample of {name}. Shorten that list.")

    def warnings(self, benchmark: Benchmark, not_elsewhere: NotElsewhere | None = None) -> Iterator[str]:
        """Name the ids that match no sample, since the sample that was meant keeps its place in the scores."""
        for file, ids in ((self.exclude_file, self.excluded), (self.tags_file, self.tags["sample_id"])):
            if file is None or not len(ids):
                continue
            unmatched = ids.filter((benchmark.rows_of(ids) < 0) & ~benchmark.is_left_out(ids))
            if not_elsewhere is not None and len(unmatched):
                unmatched = not_elsewhere(file, unmatched)
            if not len(unmatched):
                continue
            listed = first_few(unmatched[:5].to_list(), total=len(unmatched))
            warning = f"{paths.shown(file)}: no sample has {plural(len(unmatched), 'id')} that it lists: {listed}."
            if len(unmatched) == len(ids):
                warning += f" The benchmark's ids look like {first_few(benchmark.tags['sample_id'][:3].to_list())}."
            if file == self.exclude_file and unmatched.str.contains(r"(^|\s)#|[,;]").any():
                warning += ' Give each id a line, and start a comment with "# ".'
            yield warning


def read_amendments(files: Files, options: TruthOptions, warnings: list[str]) -> Amendments:
    amendments = Amendments()
    if options.exclude:
        file = files.absolute(options.exclude)
        excluded = pl.Series(id_lists.read_ids(files, file, warnings), dtype=pl.String)
        amendments = replace(amendments, exclude_file=file, excluded=excluded)
    if options.tags:
        file = files.absolute(options.tags)
        amendments = replace(amendments, tags_file=file, tags=tags.typed(read_tag_file(files, file, warnings)))
    return amendments


def with_further_tags(benchmark: Benchmark, amendments: Amendments) -> Benchmark:
    """The signature shows a digest of the values that reached a sample, whatever the order of rows and columns."""
    names = amendments.tags.columns[1:]
    if not names:
        return benchmark
    joined, options = amendments.joined_to(benchmark.tags, benchmark.name), dict(benchmark.info.options)
    given = joined.select("sample_id", *sorted(names)).filter(pl.any_horizontal(pl.col(names).is_not_null()))
    if len(given):
        options["tags"] = digest(options.get("tags"), digest_bytes(given.sort("sample_id").write_csv().encode()))[:6]
    info = msgspec.structs.replace(benchmark.info, options=options)
    return replace(benchmark, info=info, tags=joined, further_tags=(*benchmark.further_tags, *names))
