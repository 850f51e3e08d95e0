"""Checks on predictions whose ids are their positions. One row out of place would pair all later ones wrongly."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.errors import InputError, excerpt, first_few, plural
from groundscore.files import paths
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.key_paths import POSITION
from groundscore.files.rows import ID_NAMES, PROMPT_NAMES, Rows
from groundscore.predictions.prediction_rows import PredictionReader
from groundscore.schemas import tables
from groundscore.scoring.id_index import IdIndex


class PositionCheck:
    def __init__(self, reader: PredictionReader, shown: str) -> None:
        self._benchmark, self._warnings, self._shown = reader.benchmark, reader.warnings, shown
        # A file has rows for the samples that are left out, too.
        self._ids = reader.benchmark.with_left_out()["sample_id"]
        self._index = IdIndex(self._ids)
        self._map_option = reader.map_option
        self._entry = reader.map_option.with_entry("id", POSITION)
        self._truth_entry = reader.options.option("truth_map").with_entry("id", POSITION)

    def watch(self, batches: Iterator[Rows]) -> Iterator[Rows]:
        """The same batches. There must be a row for each sample, since a gap cannot be located."""
        self._check_truth()
        files: dict[str, None] = {}
        count, is_misplaced = 0, False
        own_numbers: dict[str, list[Ints]] = {}
        for rows in batches:
            if rows.places.unit == "file":
                raise InputError(f"{self._shown}: mask files are matched by their names. Leave out {self._entry}.")
            files[rows.places.file] = None
            count += len(rows)
            if count <= len(self._ids):
                is_misplaced = is_misplaced or self._warn_if_misplaced(rows)
                for name in (*ID_NAMES, "doc_id"):
                    if name in rows.columns and name not in self._known:
                        ids = CellReader(rows).names(rows.columns[name], name).fill_null("")
                        own_numbers.setdefault(name, []).append(self._index.rows_of(ids))
                yield rows
        if count != len(self._ids):
            left_out = len(self._benchmark.left_out)
            counted = f" with the {left_out:,} left out of {self._benchmark.name}" if left_out else ""
            cut_off = "".join(f" {warning}" for warning in self._warnings if "line is cut off" in warning)
            raise InputError(
                f"{self._shown} has {plural(count, 'row')} that are not empty and the truth has "
                f"{len(self._ids):,}{counted}, so {self._entry} cannot pair them. "
                f"Give every sample a row, or the rows ids.{cut_off}"
            )
        for name, parts in own_numbers.items():
            self._warn_if_shuffled(name, np.concatenate(parts))
        if len(files) > 1:
            self._warnings.append(
                f"{self._shown}: rows are numbered through {first_few(list(map(paths.name, files)))}, in that order. "
                "That is wrong if the samples were dealt out in turn, as a distributed sampler does."
            )

    def _warn_if_shuffled(self, name: str, samples: Ints) -> None:
        """A column that names each sample once tells the true order. One that restarts in each shard does not."""
        in_order = np.arange(len(self._ids))
        if np.array_equal(np.sort(samples), in_order) and (samples != in_order).any():
            self._warnings.append(
                f'{self._shown}: its column "{name}" numbers the rows in another order than they stand in. If that is '
                f"the truth's order, use {self._map_option.with_entry('id', name)} in place of {self._entry}."
            )

    def _check_truth(self) -> None:
        benchmark, positions = self._benchmark, np.arange(len(self._ids))
        samples = self._index.rows_of(pa.array(positions).cast(tables.TEXT))
        if (samples < 0).any():
            examples = first_few(benchmark.column("sample_id")[:3].to_pylist())
            raise InputError(
                f"{self._shown}: {self._entry} numbers its rows from 0, but the ids of {benchmark.name} "
                f"({examples}) are not 0 to {positions[-1]}. If both are in one order, add {self._truth_entry}."
            )
        if (samples != positions).any():
            self._warnings.append(
                f"{self._shown}: its first row is taken for the sample with the id 0, and so on, but the truth is in "
                f"another order. If the rows follow the truth's, add {self._truth_entry}."
            )

    @cached_property
    def _known(self) -> dict[str, pa.Array]:
        """What the truth says of each sample under the names that tell samples apart."""
        benchmark = self._benchmark
        known = dict.fromkeys(PROMPT_NAMES, benchmark.column("prompt"))
        known |= dict.fromkeys(("image", "image_path"), benchmark.column("image"))
        for name in benchmark.tag_names:
            if (name in ID_NAMES or name.endswith("_id")) and name not in benchmark.further_tags:
                known[name] = benchmark.tags[name].to_arrow().cast(tables.TEXT)
        return known

    def _warn_if_misplaced(self, rows: Rows) -> bool:
        """Warn of the first row that names the prompt, the image or the id of another sample than its own."""
        reader = CellReader(rows)
        samples = self._benchmark.rows_of(reader.names(rows.columns[POSITION], "id"))
        for name in sorted(self._known.keys() & rows.columns.keys()):
            said, known = reader.names(rows.columns[name], name), self._known[name]
            differs = arrays.bools(pc.not_equal(said, known.take(np.maximum(samples, 0)))) & (samples >= 0)
            if differs.any() and (misplaced := differs & arrays.bools(pc.is_in(said, known))).any():
                row = int(misplaced.argmax())
                self._warnings.append(
                    f"{rows.places[row]}: its {name} {excerpt(said[row].as_py())} belongs to another sample than the "
                    "one at its position. The rows seem to be in another order than the truth's, so sort them."
                )
                return True
        return False
