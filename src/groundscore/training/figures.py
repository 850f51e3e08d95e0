"""From what an evaluator has collected to figures, as `score` would make them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.errors import InputError, first_few, plural
from groundscore.files.media import Media
from groundscore.predictions.streams import Tally, unanswered
from groundscore.reports.boards import Boards
from groundscore.schemas import tables
from groundscore.scoring.batches import score_batch
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_metrics, needed_statistics
from groundscore.scoring.dataframes import to_frame
from groundscore.scoring.results import make_result
from groundscore.training.batch_scorer import MODEL
from groundscore.training.collected import Collected


def require_samples(collected: Collected) -> None:
    if len(collected.scored):
        return
    if collected.unknown_ids:
        raise InputError(f"none of the ids ({first_few(list(collected.unknown_ids))}) is in the truth. Check them.")
    raise InputError("the Evaluator has seen no sample since it was made or reset. Call `update` first.")


def make_boards(collected: Collected, benchmark: Benchmark, media: Media, *, partial: bool, ci: bool) -> Boards:
    """With `partial`, samples that were never seen are left out. Otherwise they are misses."""
    metrics = chosen_metrics(benchmark)
    statistics, tally = needed_statistics(metrics), Tally()
    parts = [collected.scored.table("scores")]
    tally.count(tables.from_table(tables.PREDICTIONS, collected.scored.table("outcomes")))
    rows = benchmark.rows_of(arrays.whole(parts[0]["sample_id"]))
    places = np.full(len(benchmark), -1)
    places[rows] = np.arange(len(rows))
    unseen = np.flatnonzero(places < 0)
    if not partial:
        places[unseen] = len(rows) + np.arange(len(unseen))
        for parsed in unanswered(benchmark, unseen, "missing"):
            tally.add(parsed)
            scores = score_batch(benchmark, parsed.rows, parsed.predictions, statistics, media)
            parts.append(pa.Table.from_batches([scores]))
    is_part = partial and len(unseen) > 0
    result = make_result(
        benchmark,
        MODEL,
        to_frame(pa.concat_tables(parts), places),
        statistics,
        signature_fields=tally.signature_fields | ({"partial": f"{len(rows)}/{len(benchmark)}"} if is_part else {}),
        about=tally.about,
    )
    if is_part:
        result = replace(result, frame=result.frame.filter(places >= 0))
    boards = Boards(warnings=[*collected.warnings, *_id_warnings(collected), *tally.warnings(MODEL)], ci=ci)
    boards.add(benchmark, [result], metrics, ())
    return boards


def _id_warnings(collected: Collected) -> list[str]:
    warnings, scored = [], collected.scored
    if unknown := list(collected.unknown_ids):
        warnings.append(f"left out {plural(len(unknown), 'id')} that the truth lacks: {first_few(unknown)}")
    # A sampler repeats only a few.
    if scored.repeats > max(1, len(scored) / 2):
        warnings.append(
            f"{plural(scored.repeats, 'row')} repeated one of the {plural(len(scored), 'id')}, and only the first "
            "of each counts. Call `reset` after each validation, and give each sample an id of its own."
        )
    return warnings


def as_dict(boards: Boards, samples: int) -> dict[str, float]:
    """For a logger. A figure without a value is left out."""
    (board,) = boards.boards
    values = {
        f"{figure.metric}/{figure.subgroup}" if figure.group else figure.metric: float(figure.value)
        for figure in board.figures
        if figure.value is not None
    }
    return values | {"coverage": (board.figures[0].n_ok or 0) / samples}
