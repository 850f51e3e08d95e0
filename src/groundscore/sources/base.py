"""The interface of a benchmark layout, and the registry of layouts."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from groundscore.core.errors import InputError, unknown
from groundscore.core.registry import Registry
from groundscore.files import paths
from groundscore.files.encodings import Decoder
from groundscore.files.formats import readers, text
from groundscore.files.formats.json_members import Members
from groundscore.files.formats.row_search import RowSearch
from groundscore.files.inputs import Files
from groundscore.files.rows import Rows
from groundscore.schemas.options import Option
from groundscore.scoring.protocols import Protocol

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader


@dataclass(kw_only=True)
class Origin:
    """What the user pointed at. A source reads every file through `files`, so that changes are noticed."""

    path: str
    files: Files
    split: str | None = None
    images: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    # What the signature should show of how the samples were chosen.
    marks: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    _in_project: bool = False
    _decoder: Decoder = field(default_factory=lambda: Decoder(None, Option("truth_encoding"), []))
    _frame: Iterator[Rows] | None = None  # The rows, where they are in memory.
    _search: RowSearch = field(
        default_factory=lambda: RowSearch(map_option=Option("truth_map"), key_option=Option("truth_rows"))
    )
    _declares_boxes: bool = False
    _needs_pixels: bool = True
    _protocol: Protocol = field(default_factory=lambda: Protocol(name="default"))
    _image_folder: str | None = None  # Where the relative paths that the source yields start.
    _categories: dict[str, str] = field(default_factory=dict)
    _classes_per_fold: dict[str, int] = field(default_factory=dict)
    _documents: dict[str, Any] = field(default_factory=dict)
    _starts: dict[str, bytes] = field(default_factory=dict)
    _members: dict[str, Members | None] = field(default_factory=dict)
    _excluded: frozenset[str] = frozenset()
    # Records that the benchmark's own rules leave out, as rows of `LEFT_OUT`. Predictions for them are no mistake.
    _unscored: list[tuple[str, str | None, str | None, int]] = field(default_factory=list)

    def _excludes(self, sample_id: object) -> bool:
        """For such a sample, a source that checks its own records yields only the `id`, as it may be malformed."""
        # Under a map, the id that the source gives is not the sample's.
        if not self._excluded or "id" in self._search.mapping:
            return False
        return unicodedata.normalize("NFC", str(sample_id).strip()) in self._excluded

    @property
    def folder(self) -> str:
        """The path if it is a folder, else the folder that holds it."""
        return self.path if self.files.is_folder(self.path) else paths.parent(self.path)

    def json(self, location: str) -> Any:
        """A JSON document, parsed once however many layouts look at it."""
        if location not in self._documents:
            self._documents[location] = text.read_json(self.files, location, self._decoder)
        return self._documents[location]

    def _json_object(self, location: str) -> Any:
        """As `json`, but an object's members are parsed only as they are used."""
        if location not in self._members and location not in self._documents:
            data = text.read_all(text.blocks(self.files, location, self._decoder), location)
            self._members[location] = Members.of(data, location)
        return self._members.get(location) or self.json(location)

    def _forget(self, location: str) -> None:
        """Free the memory of a document that has been read."""
        self._documents.pop(location, None)
        self._members.pop(location, None)

    def rows(self, location: str) -> Iterator[Rows]:
        """A file of rows in any format, in batches that `Source.read` may yield as they are."""
        return readers.read_rows(self.files, location, self._decoder, self._search)

    def choose_split(self, available: Iterable[str], default: str | None = None) -> str:
        """The user's split, else the default, else the only one. Splits never pool."""
        names = sorted(set(available))
        if self.split:
            chosen = self.split
        elif default is not None and default in names:
            chosen = default
        elif len(names) == 1:
            chosen = names[0]
        else:
            raise InputError(
                f"{paths.shown(self.path)} has the splits {', '.join(names)}. Choose one with {self._option('split')}."
            )
        if chosen not in names:
            raise unknown("split", chosen, names, where=paths.shown(self.path))
        return chosen

    def _option(self, key: str) -> Option:
        """One of the benchmark's options, for a message that tells the user to give it."""
        return Option(key, self._in_project)


class Source:
    """A benchmark's layout. Subclass it, and register the class under the entry point `groundscore.sources`."""

    # Raise it when the same files would give other samples. Stored benchmarks are then read again.
    version: ClassVar[int | str] = 1
    protocol: ClassVar[str] = "default"
    # The options that `--set` may give, with their defaults.
    options: ClassVar[Mapping[str, Any]] = {}
    # The convention of the boxes that `read` yields, such as "xywh/1". None leaves it to `--truth-boxes`.
    box_format: ClassVar[str | None] = None
    has_splits: ClassVar[bool] = False
    _reads_frames: ClassVar[bool] = False  # Whether it takes any rows: those in memory, or a list in a document.

    def recognises(self, origin: Origin) -> bool:
        """Whether the path has this layout's structure. It should be quick to say no."""
        return False

    def read(self, origin: Origin) -> Iterable[Mapping[str, Any] | Rows]:
        """Yield a dict of truth fields and tags per sample. The key `where` may name its place for messages."""
        raise NotImplementedError

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        """Turn the authors' own prediction format into our rows, and pass ours through."""
        return batches


_PACKAGE = "groundscore.sources.layouts"
SOURCES = Registry[type[Source]](
    "source",
    {
        "samples": f"{_PACKAGE}.samples:Samples",
        "lensbench": f"{_PACKAGE}.lensbench:LensBench",
        "paco-instruct": f"{_PACKAGE}.paco_instruct:PacoInstruct",
        "persense-d": f"{_PACKAGE}.persense:PerSense",
        "coco-20i": f"{_PACKAGE}.few_shot:Coco20i",
        "lvis-92i": f"{_PACKAGE}.few_shot:Lvis92i",
        "coco-20d": f"{_PACKAGE}.few_shot:Coco20d",
        "lvis-92d": f"{_PACKAGE}.few_shot:Lvis92d",
        "lvis-count": f"{_PACKAGE}.vtos:LvisCount",
        "plantseg-ood": f"{_PACKAGE}.vtos:PlantSeg",
        "lens": f"{_PACKAGE}.lens:Lens",
        "refcoco": f"{_PACKAGE}.refcoco:RefCoco",
        "hub-refcoco": f"{_PACKAGE}.hub_refcoco:HubRefCoco",
        "grefcoco": f"{_PACKAGE}.refcoco:GRefCoco",
        "reasonseg": f"{_PACKAGE}.reasonseg:ReasonSeg",
        "saco": f"{_PACKAGE}.saco:SaCo",
        "saco-video": f"{_PACKAGE}.saco_video:SaCoVideo",
        "coco": f"{_PACKAGE}.coco:Coco",
        "davis": f"{_PACKAGE}.davis:Davis",
        "ref-davis": f"{_PACKAGE}.davis:RefDavis",
        "mevis": f"{_PACKAGE}.mevis:Mevis",
        "revos": f"{_PACKAGE}.mevis:Revos",
        "screenspot": f"{_PACKAGE}.screenspot:ScreenSpot",
        "osworld-g": f"{_PACKAGE}.osworld_g:OsWorldG",
        "fsc-147": f"{_PACKAGE}.fsc147:Fsc147",
    },
    noun="format",
)
