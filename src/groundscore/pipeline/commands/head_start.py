"""The way into `score`, which starts on the first prediction file before it loads the other libraries."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from groundscore.files import paths
from groundscore.files.encodings import Decoder
from groundscore.files.formats.long_arrays import FilesWithHeadStarts
from groundscore.files.formats.readers import Data, is_location
from groundscore.schemas.options import ReadingOptions, TruthOptions

if TYPE_CHECKING:
    from groundscore.reports.boards import Boards


def _first_location(predictions: Data) -> str | None:
    several = list(predictions.values()) if isinstance(predictions, Mapping) else predictions
    first = several[0] if isinstance(several, list | tuple) and several else several
    return paths.resolve(first) if is_location(first) else None


def score_with_a_head_start(
    truth: Data, predictions: Data, truth_options: TruthOptions, reading: ReadingOptions, *, ci: bool
) -> "Boards":
    """Loading libraries and reading a COCO truth keep only one core busy, and take as long as parsing its results."""
    files, decoder = FilesWithHeadStarts(), Decoder(reading.encoding, reading.option("encoding"), [])
    with files.reading_ahead(_first_location(predictions), decoder):
        from groundscore.pipeline.commands.score_files import score_files

        return score_files(truth, predictions, truth_options, reading, files, ci=ci)
