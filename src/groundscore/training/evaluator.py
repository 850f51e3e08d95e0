"""Scoring batch by batch, inside a training loop."""

import re
import threading
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from groundscore.api.common import Location, Names, as_frame
from groundscore.core.errors import GroundscoreError, GroundscoreWarning, InputError
from groundscore.files import paths
from groundscore.files.formats import readers
from groundscore.pipeline.commands.score_files import new_media
from groundscore.reports.boards import Boards
from groundscore.schemas.options import split_options
from groundscore.training import figures, prediction_spool, saving
from groundscore.training.batch_scorer import EXCLUDED, MODEL, BatchScorer
from groundscore.training.batches import Batch
from groundscore.training.collected import Collected
from groundscore.training.prediction_spool import PredictionSpool
from groundscore.training.ranks import Ranks
from groundscore.training.truths import TruthByBatch, WholeTruth

_ROWS_THAT_SHOW_A_CONVENTION = 16


class Evaluator:
    """Scores batches as they come, to the same figures as `score`, whose options it takes.

    `truth` is a path, a data frame or a list of dicts. Without one, each batch brings its own.
    With `gather=False`, ranks of `torch.distributed` are not joined. With `keep_predictions=False`, no
    temporary file is written, and `save` is not possible.
    """

    def __init__(
        self,
        truth: Any = None,
        *,
        format: str | None = None,
        protocol: str | None = None,
        set: Mapping[str, Any] | None = None,
        split: str | None = None,
        images: Location | None = None,
        metrics: Names = None,
        by: Names = None,
        map: Mapping[str, str] | None = None,
        truth_map: Mapping[str, str] | None = None,
        boxes: str | None = None,
        truth_boxes: str | None = None,
        dialect: str | None = None,
        resize: str | None = None,
        frame: str | None = None,
        threshold: float | None = None,
        truth_threshold: float | None = None,
        truth_encoding: str | None = None,
        truth_rows: str | None = None,
        exclude: Location | None = None,
        tags: Location | None = None,
        strict: bool = False,
        gather: bool = True,
        keep_predictions: bool = True,
    ) -> None:
        truth_options, self._options = split_options(
            format=format,
            protocol=protocol,
            set=set,
            split=split,
            images=images,
            metrics=metrics,
            by=by,
            map=map,
            truth_map=truth_map,
            boxes=boxes,
            truth_boxes=truth_boxes,
            dialect=dialect,
            resize=resize,
            frame=frame,
            threshold=threshold,
            truth_threshold=truth_threshold,
            truth_encoding=truth_encoding,
            truth_rows=truth_rows,
            exclude=exclude,
            tags=tags,
            in_project=True,  # Messages then spell an option as an argument, and not as a flag.
        )
        self._strict, self._gathers, self._keeps_predictions = strict, gather, keep_predictions
        self._media = new_media()
        self._truth_location = paths.resolve(truth) if readers.is_location(truth) else None
        self._truth: WholeTruth | TruthByBatch
        if truth is None:
            self._truth = TruthByBatch(truth_options, self._media)
        else:
            self._truth = WholeTruth(truth, truth_options, self._media)
        # What two evaluators must share to be joined.
        self._settings = self._truth.info, self._options, truth_options.truth_boxes, truth_options.truth_threshold
        self._lock = threading.RLock()
        self._has_warned_of: dict[str, None] = {}
        self.reset()
        _warn(self._truth.warnings())

    def reset(self) -> None:
        """Forget all samples. Call it on every rank."""
        with self._lock:
            # What the ranks have joined, and what only this one has been given since.
            self._joined, self._own = self._nothing(), self._nothing()
            self._scorer = BatchScorer(self._truth, self._options, self._media)
            self._batches = self._rows = 0
            self._is_gathered = False

    def update(self, ids: Any, *, truth: Any = None, **fields: Any) -> pl.DataFrame:
        """Score a batch. Each field, such as `mask`, `boxes`, `reply` or `tracks`, has an item for each id.

        Returns a row for each id, in their order: `sample_id`, `status`, `detail` and the statistics. A repeated id
        gets its own row here, but only its first counts in the figures.
        """
        with self._lock:
            self._batches += 1
            self._is_gathered = False
            batch = Batch(ids, self._batches)
            if not len(batch):
                return pl.DataFrame(schema=dict.fromkeys(("sample_id", "status", "detail"), pl.String))
            rows = self._scorer.score(batch, fields, truth, self._own)
            _warn(self._first_signs_of_trouble(rows))
            return rows

    def compute(self, *, partial: bool = False) -> dict[str, float]:
        """Each metric overall and by subgroup, and `coverage`: the share of all samples that have a usable answer.

        Samples never seen are misses, unless `partial`. Where ranks are running, all must call this.
        """
        with self._lock:
            self._is_gathered = False  # Another rank may have had a batch since.
            boards, samples = self._boards(partial=partial, ci=False)
        _warn(boards.warnings)
        boards.require_ok(strict=self._strict)
        return figures.as_dict(boards, samples)

    def table(self, *, ci: bool = False, partial: bool = False) -> pl.DataFrame:
        """The frame that `score` returns. Right after `compute`, one rank may call it alone."""
        with self._lock:
            boards, _ = self._boards(partial=partial, ci=ci)
        return as_frame(boards, strict=self._strict)

    def save(self, path: Location) -> None:
        """Write the predictions that count as a `.parquet` or `.jsonl` file, which scores the same with no option.

        Rank 0 writes it. Right after `compute`, the other ranks need not call this.
        """
        target = saving.checked_target(path, self._truth_location)
        with self._lock:
            collected, ranks = self._everything(), self._ranks()
            if ranks is not None and ranks.own > 0:
                return
            if why := collected.predictions.why_lost:
                raise GroundscoreError(f"the predictions cannot be saved, since {why}.")
            saving.save_predictions((prediction_spool.as_batch(one) for one in collected.predictions.pieces()), target)

    def merge(self, other: "Evaluator") -> "Evaluator":
        """Add the samples of another evaluator with the same truth and options. Of a repeated id, this one's counts."""
        if not isinstance(other, Evaluator) or other._settings != self._settings:
            raise InputError("only an Evaluator with the same truth and options can be merged. Make them alike.")
        with self._lock:
            if other is not self:
                other._note_warnings()
                self._own.take_in(other._joined)
                self._own.take_in(other._own)
                self._is_gathered = False
        return self

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            self._note_warnings()
            return {name: value for name, value in vars(self).items() if name not in ("_lock", "_scorer")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock = threading.RLock()
        self._scorer = BatchScorer(self._truth, self._options, self._media)

    def _nothing(self) -> Collected:
        return Collected(PredictionSpool(None if self._keeps_predictions else "`keep_predictions` is off"))

    def _ranks(self) -> Ranks | None:
        return Ranks.running() if self._gathers else None

    def _note_warnings(self) -> None:
        self._own.warnings |= dict.fromkeys(self._scorer.warnings())

    def _everything(self) -> Collected:
        """All samples since the last reset, those of the other ranks included."""
        self._note_warnings()
        ranks = self._ranks()
        if ranks is not None and not self._is_gathered:
            self._joined.gather(self._own, ranks, self._settings)
            self._own, self._is_gathered = self._nothing(), True
        elif len(self._joined.scored):
            self._joined.take_in(self._own)
            self._own = self._nothing()
        collected = self._joined if self._is_gathered or len(self._joined.scored) else self._own
        figures.require_samples(collected)
        return collected

    def _boards(self, *, partial: bool, ci: bool) -> tuple[Boards, int]:
        """The figures, and the number of samples in the truth."""
        collected = self._everything()
        self._scorer.mapped.refuse(MODEL)
        benchmark = self._truth.benchmark(collected.scored)
        return figures.make_boards(collected, benchmark, self._media, partial=partial, ci=ci), len(benchmark)

    def _first_signs_of_trouble(self, rows: pl.DataFrame) -> list[str]:
        """What is likely a wrong option is said at once, since rewards are never computed into figures."""
        said = []
        if self._batches == 1 and (problem := self._scorer.mapped.path_problem(MODEL)):
            said.append(problem)
        before, self._rows = self._rows, self._rows + len(rows)
        # A wrong convention shows only over many rows, so it is looked for each time that their number has doubled.
        if self._rows >= _ROWS_THAT_SHOW_A_CONVENTION and self._rows.bit_length() > before.bit_length():
            for warning in self._scorer.reading_warnings():
                if (kind := re.sub(r"[\d,.]+", "", warning)) not in self._has_warned_of:
                    self._has_warned_of[kind] = None
                    said.append(warning)
        if rows["detail"].null_count() < len(rows):
            for sample, status, detail in rows.select("sample_id", "status", "detail").iter_rows():
                if status in (None, "invalid") and detail != EXCLUDED and str(status) not in self._has_warned_of:
                    self._has_warned_of[str(status)] = None
                    outcome = "is left out" if status is None else "is invalid, and scored as a miss"
                    said.append(f'"{sample}" {outcome}: {detail}. `compute` counts all such samples.')
        return said


def _warn(messages: Iterable[str]) -> None:
    for message in dict.fromkeys(messages):
        warnings.warn(message, GroundscoreWarning, stacklevel=3)
