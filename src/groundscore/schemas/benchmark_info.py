"""What is known of a benchmark beside its rows."""

from typing import Any

import msgspec

# The fields of a protocol that go into reading predictions, with their defaults.
_USUAL_READING = {"polygons": "stretched", "track_matching": "united", "most_tracks": None, "skips_end_frames": False}


class BenchmarkInfo(msgspec.Struct, frozen=True):
    format: str
    protocol: str
    overrides: dict[str, Any] = {}  # Rules of the protocol that the user replaced.
    options: dict[str, Any] = {}  # The layout's options that the signature shows.
    classes_per_fold: dict[str, int] = {}
    categories: dict[str, str] = {}  # Each class's name by the id that results files use.
    truth: str = ""  # The digest of all samples' truth.
    metrics: list[str] = []
    by: list[str] = []
    questions: str = ""  # The digest of all samples' prompts and options; empty if they have none.
    # The protocol as it was when the samples were read, with `overrides`. Its scores go with this one.
    protocol_fields: dict[str, Any] = {}
    implied_choices: list[str] = []  # The columns that were taken for options without being called `choices`.
    # Of the excluded samples, those of subsets that have no `where`. Leaving them out is what such a subset is.
    excluded_by_definition: int = 0
    details: dict[str, str] = {}  # The digests of the objects' `areas` and `frequencies`, which `truth` leaves out.

    @property
    def follows_lvis(self) -> bool:
        """Whether it is an LVIS file, whose figures are those of the LVIS API."""
        return self.format == "coco" and "federated" in self.options

    @property
    def reading_rules(self) -> dict[str, Any]:
        """Its settings that change how predictions are read, beside the rasteriser. Defaults are left out."""
        rules = {"score_cut": self.options["score_cut"]} if "score_cut" in self.options else {}
        stated = {name: self.protocol_fields.get(name, usual) for name, usual in _USUAL_READING.items()}
        return rules | {name: value for name, value in stated.items() if value != _USUAL_READING[name]}
