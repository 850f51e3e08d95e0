"""The explorer's addresses. All but that of notes only read."""

from collections.abc import Callable
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from groundscore.core.errors import GroundscoreError, InputError, excerpt
from groundscore.explorer import overview, sample_pages, subgroups
from groundscore.explorer.guards import guard
from groundscore.explorer.results import Watcher
from groundscore.explorer.searches import Query, Search
from groundscore.files import id_lists, paths
from groundscore.project import notes
from groundscore.project.project import Project
from groundscore.project.stored_results import StoredResults
from groundscore.reports.viewer import bundle
from groundscore.schemas.names import STATUSES

_PACKAGE = "groundscore.explorer"
_LARGEST_NOTE_BYTES = 100_000
_MOST_EXCLUDED_SHOWN = 500


class _Note(msgspec.Struct, forbid_unknown_fields=True):
    """It excludes a sample or takes that back, or else sets a tag, which an empty value removes."""

    benchmark: str
    id: str
    excluded: bool | None = None
    tag: str = ""
    value: str = ""


def _json(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def _failure(_request: Request, error: Exception) -> Response:
    return _json({"error": str(error)}, 400 if isinstance(error, InputError) else 503)


def _search(request: Request) -> Search:
    asked = request.query_params
    texts = {name: asked[name] for name in ("find", "outcome", "where", "metric", "order") if asked.get(name)}
    return Search(benchmark=_benchmark(request), models=asked.getlist("model")[:2], tags=asked.getlist("tag"), **texts)


def _benchmark(request: Request) -> str:
    return request.query_params.get("benchmark", "")


def _frame(request: Request) -> int | None:
    text = request.query_params.get("frame", "")
    if text and not (text.isascii() and text.isdecimal() and len(text) < 12):
        raise InputError(f"the frame {excerpt(text)} is no whole number from 0.")
    return int(text) if text else None


class _Api:
    """Starlette runs each of the plain methods in a thread."""

    def __init__(self, project: Project) -> None:
        self._watcher = Watcher(project)

    def version(self, _request: Request) -> Response:
        return _json(self._watcher.version())

    def project(self, _request: Request) -> Response:
        results = self._watcher.current()
        benchmarks = [
            {
                "name": name,
                "size": results.head.benchmarks[name].size,
                "protocol": results.head.benchmarks[name].info.protocol,
                "models": results.models(name),
            }
            for name in results.benchmarks()
        ]
        warnings = StoredResults(results.project).staleness_warnings([], [])
        return _json({"name": paths.name(results.project.root), "benchmarks": benchmarks, "warnings": warnings})

    def overview(self, request: Request) -> Response:
        metric, by = (request.query_params.get(name, "") for name in ("metric", "by"))
        return _json(overview.overview(self._watcher.current(), _benchmark(request), metric=metric, by=by))

    def menus(self, request: Request) -> Response:
        results, benchmark = self._watcher.current(), _benchmark(request)
        results.models(benchmark)
        outcomes, board = overview.outcome_counts(results, benchmark), results.boards.get(benchmark)
        return _json(
            {
                "tags": list(subgroups.tag_values(results, benchmark).items()),
                "kinds": [name for name in outcomes if name not in ("right", *STATUSES)],
                "statuses": [name for name in outcomes if name in STATUSES],
                "metrics": [metric.name for metric in board.metrics] if board else [],
            }
        )

    def samples(self, request: Request) -> Response:
        page = request.query_params.get("page", "")
        number = int(page) if page.isdecimal() and len(page) < 12 else 1
        return _json(sample_pages.page_of_samples(self._watcher.current(), _search(request), number))

    def ids(self, request: Request) -> Response:
        """All that a search finds, as a file for `exclude` or `--where`."""
        results = self._watcher.current()
        rows = results.query(Query(results, _search(request)).ids())
        text = "".join(f"{id_lists.line_for(row['sample_id'])}\n" for row in rows)
        return Response(text, media_type="text/plain", headers={"Content-Disposition": "attachment; filename=ids.txt"})

    def sample(self, request: Request) -> Response:
        sample_id, models = request.query_params.get("id", ""), request.query_params.getlist("model")
        return _json(sample_pages.one_sample(self._watcher.current(), _benchmark(request), sample_id, models))

    def frame(self, request: Request) -> Response:
        sample_id, models = request.query_params.get("id", ""), request.query_params.getlist("model")
        results, frame = self._watcher.current(), _frame(request) or 0
        return _json(sample_pages.one_frame(results, _benchmark(request), sample_id, models, frame))

    def photo(self, request: Request) -> Response:
        sample_id, name, small = (request.query_params.get(key, "") for key in ("id", "name", "small"))
        results, frame = self._watcher.current(), _frame(request)
        data = sample_pages.photo(results, _benchmark(request), sample_id, name, frame, is_small=bool(small))
        return Response(data, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=300"})

    def notes(self, request: Request) -> Response:
        """What the project's files now say of the samples with these ids."""
        found = notes.read_notes(self._watcher.current().project, _benchmark(request))
        ids, excluded = request.query_params.getlist("id"), set(found.excluded)
        return _json(
            {
                "samples": [
                    {"isExcluded": one in excluded, "tags": list(found.tags.get(one, {}).items())} for one in ids
                ],
                "tagNames": sorted({tag for tags in found.tags.values() for tag in tags}),
                "excluded": found.excluded[-_MOST_EXCLUDED_SHOWN:],
                "excludedCount": len(excluded),
                "excludeFile": found.exclude_file,
            }
        )

    async def write_note(self, request: Request) -> Response:
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > _LARGEST_NOTE_BYTES:
            raise InputError(f"a note may have up to {_LARGEST_NOTE_BYTES:,} bytes. Shorten it.")
        try:
            note = msgspec.json.decode(await request.body(), type=_Note)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"this is no note: {error}") from error
        file = await run_in_threadpool(self._write, note)
        return _json({"file": file, "others": await run_in_threadpool(self._others_with, file, note.benchmark)})

    def _others_with(self, file: str, benchmark: str) -> list[str]:
        """The other benchmarks that a note in this file reaches, such as a subset's parent."""
        project = self._watcher.current().project
        others = (name for name in project.benchmarks if name != benchmark)
        return [name for name in others if file in map(paths.shown, notes.files_of(project, name))]

    def _write(self, note: _Note) -> str:
        results = self._watcher.current()
        results.models(note.benchmark)
        if note.excluded is not False:  # One that was excluded has left the store.
            results.rows.known_truth(note.benchmark, note.id)
        if note.excluded is not None:
            return notes.set_excluded(results.project, note.benchmark, note.id, note.excluded)
        return notes.set_tag(results.project, note.benchmark, note.id, note.tag, note.value)


def _file(text: str, media_type: str) -> Callable[[Request], Response]:
    return lambda _request: Response(text, media_type=media_type)


def make_app(project: Project) -> Starlette:
    api = _Api(project)
    scripts = ("requests.js", "overview.js", "notes.js", "list.js", "main.js")
    reading = (
        api.version,
        api.project,
        api.overview,
        api.menus,
        api.samples,
        api.ids,
        api.sample,
        api.frame,
        api.photo,
        api.notes,
    )
    routes = [
        Route("/", _file(bundle.asset(_PACKAGE, "index.html"), "text/html")),
        Route("/explorer.js", _file(bundle.script(_PACKAGE, *scripts), "text/javascript")),
        Route("/explorer.css", _file(bundle.style(_PACKAGE, "explorer.css"), "text/css")),
        *(Route(f"/api/{method.__name__}", method) for method in reading),
        Route("/api/notes", api.write_note, methods=["POST"]),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
        exception_handlers={GroundscoreError: _failure, OSError: _failure},
    )
