"""What only all of a benchmark's rows together can show of their true answers."""

import pyarrow as pa

from groundscore.core.errors import plural
from groundscore.schemas.options import Option
from groundscore.sources.true_answers import Answers
from groundscore.sources.truth import truth_keys


def with_settled_answers(
    samples: pa.Table, answers: list[Answers], shown: str, map_option: Option, warnings: list[str]
) -> pa.Table:
    warnings += _open_question_warnings(answers, shown, map_option)
    return _with_one_answer_spelling(samples, answers, shown, warnings)


def _open_question_warnings(answers: list[Answers], shown: str, map_option: Option) -> list[str]:
    """Warn if columns that were taken for options turned out not to be, in some rows."""
    unmatched = sum(batch.unmatched for batch in answers)
    if not unmatched:
        return []
    columns = ", ".join(next(batch.implied_columns for batch in answers if batch.unmatched))
    return [
        f"{shown}: in {plural(unmatched, 'row')} the options in {columns} have a gap or lack the answer, so they "
        f"are read as open questions. If those columns hold no options, use {map_option.with_entry('choices', '')}"
    ]


def _with_one_answer_spelling(samples: pa.Table, answers: list[Answers], shown: str, warnings: list[str]) -> pa.Table:
    """Read ambiguous answers as the file's other rows are spelt. Where options are letters, "A" may be either."""
    spellings = frozenset[str]().union(*(batch.spellings for batch in answers))
    if "either" not in spellings or spellings == {"either", "letter"}:
        return samples
    if spellings != {"either", "text"}:
        warnings.append(
            f"{shown}: some options are themselves letters, and the other rows do not show whether answers are "
            "given by letter or by text. They are read as letters."
        )
        return samples
    accepted = pa.concat_arrays([batch.accepted_as_texts for batch in answers])
    samples = samples.set_column(samples.schema.get_field_index("answers"), "answers", accepted)
    keys = pa.chunked_array([truth_keys(batch) for batch in samples.to_batches()])
    return samples.set_column(samples.schema.get_field_index("truth_key"), "truth_key", keys)
