"""What this release must do differently for results that the first release stored."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Ints
from groundscore.files.media import Media
from groundscore.files.rows import Places, Rows
from groundscore.predictions.prediction_rows import PredictionReader
from groundscore.project.fingerprints import TRUTH_READER
from groundscore.project.project import Project
from groundscore.schemas.options import ReadingOptions
from groundscore.scoring.benchmark import Benchmark
from groundscore.store.manifest import BenchmarkRecord

_FIRST_RELEASE = "1"  # The version of its readers.
# The formats that later releases recognise in files that the first read as another.
_SINCE_RECOGNISED = ("screenspot", "osworld-g", "fsc-147", "saco", "saco-video")


def is_unknown_to_the_first_release(layout: str) -> bool:
    """For predictions that have no record of their format, which the first release must therefore have read."""
    return layout in _SINCE_RECOGNISED


def keeps_choices_unread(project: Project, name: str, previous: BenchmarkRecord | None) -> bool:
    """The first release showed models no options but `choices`. To show them others would pay for every call again."""
    if previous is None or previous.choices_unread:
        return previous is not None
    is_asked = any(unit.benchmark == name and unit.calls_a_model for unit in project.units())
    return is_asked and previous.components[TRUTH_READER] == _FIRST_RELEASE


def unread_choices_warning(name: str, columns: list[str]) -> str:
    return (
        f"{name}: the options in {', '.join(columns)} are not read, since its models were asked without them. To use "
        f'them, and ask those models again, give the benchmark truth_map = {{ choices = "{"+".join(columns)}" }}.'
    )


def read_again(
    benchmark: Benchmark, samples: Ints, stored: pa.RecordBatch, options: ReadingOptions, media: Media
) -> tuple[pa.RecordBatch, Bools]:
    """The stored predictions of a file that is gone, with their counts and answers read again from their text.

    Geometry is not, since the store does not say whether it came from the reply, nor at what size the model saw the
    image. The second value marks the rows for which that matters.
    """
    has_reply, has_answer = arrays.present(stored["reply"]), arrays.present(stored["answer"])
    has_geometry = np.logical_or.reduce([arrays.present(stored[name]) for name in ("masks", "boxes", "points")])
    in_words = (benchmark.answered_with("count", samples) | benchmark.answered_with("words", samples)) & ~has_geometry
    was_read = arrays.among(stored["status"], ["ok", "unparsed", "unjudged"])
    again = np.flatnonzero(in_words & was_read & (has_reply | has_answer))
    if len(again):
        texts = {"reply": stored["reply"], "answer": arrays.keep(stored["answer"], ~has_reply)}
        places = Places("the store", "id", stored["sample_id"].take(again).to_pylist())
        rows = Rows({name: column.take(again) for name, column in texts.items()}, places, ".")
        reader = PredictionReader(benchmark, replace(options, map={}), media, [], is_log=False)
        read, _ = reader.read(rows, samples[again])
        renewed = {name: arrays.replace(stored[name], again, read[name]) for name in stored.schema.names}
        stored = arrays.with_columns(stored, **renewed)
    return stored, has_reply & was_read & ~in_words
