"""A truth's options, wherever they stand, and the letters of its right answers."""

import re
import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from groundscore.core.errors import BadValue, excerpt
from groundscore.files.cells.cell_reader import CellReader, as_text, as_texts, is_blank, parse_literal
from groundscore.files.cells.fields import Fields
from groundscore.files.cells.joined import join
from groundscore.files.rows import Column, Rows
from groundscore.schemas import tables
from groundscore.scoring.words import answers

_SPREADSHEET_ERRORS = ("#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#N/A", "#NUM!", "#NULL!")
_MOST_OPTIONS = 26
_LETTER_PREFIXES = ("", "option_", "option ", "choice_", "choice ")


@dataclass(frozen=True, kw_only=True)
class Answers:
    """One batch's options and accepted answers. Where there are options, the answers are letters."""

    choices: pa.Array
    accepted: pa.Array
    # Where options are themselves letters, "A" is both a letter and a text. `accepted` takes it for the letter.
    accepted_as_texts: pa.Array
    # How the rows spell their answers: as "letter", as "text", or as "either".
    spellings: frozenset[str] = frozenset()
    # The columns that were taken for options though nothing calls them `choices`.
    implied_columns: tuple[str, ...] = ()
    unmatched: int = 0  # Rows that are read as open questions, since those columns have a gap or lack the answer.


def option_columns(columns: Mapping[str, Column]) -> tuple[str, ...]:
    """The columns that look like options: `options`, or A, B, C and so on."""
    if "options" in columns:
        return ("options",)
    for prefix in _LETTER_PREFIXES:
        names = [prefix + letter for letter in string.ascii_lowercase]
        count = next((at for at, name in enumerate(names) if name not in columns), len(names))
        if count > 1:
            return tuple(names[:count])
    return ()


def read_answers(reader: CellReader, fields: Fields, mapped: str | None) -> Answers:
    """A batch's options and answers. `mapped` is the map's entry for the choices, which is "" for none."""
    rows = reader.rows
    implied: tuple[str, ...] = ()
    if mapped is None and "choices" not in fields and "answer" in fields:
        implied = option_columns(fields.unused())
    if not (implied or "choices" in fields or "answer" in fields):
        nothing = pa.nulls(len(rows), tables.TEXTS)
        return Answers(choices=nothing, accepted=nothing, accepted_as_texts=nothing)

    given = _side_by_side(rows, implied) if implied else fields.get("choices")
    # A column that was only taken for options is no fault of its row if it turns out to be something else.
    option_reader = CellReader(rows) if implied else reader
    options = option_reader.each(given, "choices", _as_options)
    accepted = reader.each(fields.get("answer"), "answer", _as_accepted)
    accepted_as_texts = list(accepted)
    spellings: set[str] = set()
    unmatched = 0
    for row, choices in enumerate(options):
        if not choices or not accepted[row]:
            if implied:
                options[row] = None
                if accepted[row] and row in option_reader.faults:
                    unmatched += 1
            continue
        readings = [(answers.by_letter(one, choices), answers.by_text(one, choices)) for one in accepted[row]]
        if all(by_letter or by_text for by_letter, by_text in readings):
            accepted[row] = [letter for by_letter, by_text in readings for letter in by_letter or by_text]
            accepted_as_texts[row] = [letter for by_letter, by_text in readings for letter in by_text or by_letter]
            spellings.update(_spelling(by_letter, by_text) for by_letter, by_text in readings if by_letter != by_text)
        elif implied:
            options[row] = None
            unmatched += 1
        else:
            stray = next(one for one, reading in zip(accepted[row], readings, strict=True) if not any(reading))
            hint = ". If it is an index, give the letter instead" if stray.isdecimal() else ""
            reader.faults.add(row, f"the answer {excerpt(stray)} is no option's letter or text{hint}")
    return Answers(
        choices=pa.array(options, tables.TEXTS),
        accepted=pa.array(accepted, tables.TEXTS),
        accepted_as_texts=pa.array(accepted_as_texts, tables.TEXTS),
        spellings=frozenset(spellings),
        implied_columns=implied,
        unmatched=unmatched,
    )


def _side_by_side(rows: Rows, names: tuple[str, ...]) -> Column:
    """Each row's options from these columns, as an object by letter. One column alone holds them all."""
    columns = [rows.columns[name] for name in names]
    return columns[0] if len(columns) == 1 else join("choices", columns, rows)


def _spelling(by_letter: list[str], by_text: list[str]) -> str:
    if by_letter and by_text:
        return "either"
    return "letter" if by_letter else "text"


def _as_options(cell: Any) -> list[str | None] | None:
    """A list, or an object by letter, whose last options may be blank where a question has fewer than others."""
    if isinstance(cell, str) and re.match(r"""\s*\{\s*["']\w["']\s*:""", cell):
        cell = parse_literal(cell)
    if isinstance(cell, dict):
        if [str(key).upper() for key in cell] != list(string.ascii_uppercase[: len(cell)]):
            raise BadValue(f"{excerpt(cell)} is neither a list nor an object with the keys A, B, C")
        options = [None if is_blank(option) else as_text(option) for option in cell.values()]
        while options and options[-1] is None:
            options.pop()
    else:
        options = as_texts(cell) or []
    if None in options or len(options) > _MOST_OPTIONS:
        raise BadValue(f"there must be at most {_MOST_OPTIONS}, and none empty")
    return options or None


def _as_accepted(cell: Any) -> list[str] | None:
    accepted = [answer for answer in as_texts(cell) or [] if answer and answer.strip()]
    if accepted and accepted[0] in _SPREADSHEET_ERRORS:
        raise BadValue(f"{accepted[0]} is a spreadsheet's error in place of the value")
    return accepted or None
