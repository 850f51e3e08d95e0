"""Models that are Python code: a project's own function or class, or a plug-in's `Predictor`."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from groundscore.core.errors import GroundscoreError, InputError, InputUnavailable, first_few
from groundscore.core.hashing import digest
from groundscore.files.inputs import file_digest
from groundscore.files.media import Media
from groundscore.files.user_code import UserCode, describe_exception
from groundscore.models.backends.backend import ROW_KEYS, Backend, TrySingly
from groundscore.models.calls import Call, Script, failure
from groundscore.models.local import resident
from groundscore.models.predictor import PREDICTORS
from groundscore.models.reply import Reply
from groundscore.models.worker.dependencies import Dependencies, DependencyChanged
from groundscore.models.worker.errors import CallFailed, WorkerLost
from groundscore.models.worker.inside.calling import one_each, with_args
from groundscore.models.worker.inside.tracks import compacted
from groundscore.models.worker.interpreter import Interpreter
from groundscore.schemas.settings import ModelSettings

if TYPE_CHECKING:
    from groundscore.models.requests import Request
    from groundscore.models.worker.process import WorkerProcess
    from groundscore.models.worker.supervisor import Supervisor

PredictBatch: TypeAlias = Callable[[list["Request"]], Sequence[Any]]


class CodeBackend(Backend):
    """A backend whose one call for a sample hands the request to Python code."""

    keys = ROW_KEYS | {"args", "depends", "version", "batch_size", "concurrency", "price", "stop_after_failures"}
    not_from_defaults = frozenset({"timeout", "price"})

    def __init__(self, settings: ModelSettings, media: Media, *, source: str | None = None) -> None:
        """`source` is a file that `code_identity` stands for."""
        self._dependencies = Dependencies(settings.depends, media.files, source)
        super().__init__(settings, media)

    def code_identity(self) -> list[Any]:
        """What stands for the code itself."""
        raise NotImplementedError

    def load(self) -> PredictBatch:
        raise NotImplementedError

    def identity_parts(self) -> Sequence[Any]:
        settings = self.settings
        return [settings.kind, self.code_identity(), settings.version, settings.args, self._dependencies.contents]

    def script(self, request: "Request") -> Script[dict[str, Any]]:
        reply = yield Call(digest(self.identity, request._content_digest()), "answer", request)
        fields: dict[str, Any] = json.loads(reply.reply or "{}")
        return fields

    def start(self) -> None:
        from groundscore.models.returned_answers import AnswerReader

        self._reader = AnswerReader(self.settings.map, self.media)
        self._needs_checking = True
        self._start_model()

    def _start_model(self) -> None:
        self._predict = resident.resident(digest(self.identity, self.settings.batch_size is None), self._load_here)

    def _load_here(self) -> PredictBatch:
        predict = self.load()
        self._dependencies.require_unchanged()
        return predict

    def _drop_model(self) -> None:
        resident.unload()

    def warnings(self) -> list[str]:
        return self._reader.warnings()

    def execute(self, calls: Sequence[Call]) -> list[Reply]:
        from groundscore.models.returned_answers import in_order_of

        requests = [call.payload for call in calls]
        try:
            answers = in_order_of(requests, self._answers(requests))
        except CallFailed as error:
            problem = str(error)
        else:
            self._require_same_files()
            return [self.priced(self._reply(*pair)) for pair in zip(answers, requests, strict=True)]
        self._require_same_files()
        if len(calls) == 1:
            return [failure(problem)]
        raise TrySingly

    def _answers(self, requests: list["Request"]) -> list[Any]:
        try:
            # Copies, so that decoded images and folders of frames are freed when the call returns.
            copies, reader = [replace(request) for request in requests], self._reader
            return [
                compacted(answer, len(request._frames), reader.track_fields, reader.compact)
                for answer, request in zip(one_each(self._predict(list(copies)), len(copies)), copies, strict=True)
            ]
        except InputUnavailable:
            raise
        except (Exception, SystemExit) as error:
            raise CallFailed(describe_exception(error)) from error

    def _reply(self, answer: Any, request: "Request") -> Reply:
        return self._reader.reply(answer, request.task)

    def _require_same_files(self) -> None:
        """After a call and before its reply is journalled, since a model may read its weights only when called."""
        if self._needs_checking:
            try:
                self._dependencies.require_unchanged()
            except DependencyChanged:
                self._drop_model()  # It must not answer under this identity even if the file is put back.
                raise
            self._needs_checking = self._dependencies.are_quick_to_check


class PythonCode(CodeBackend):
    """Your own function or class."""

    keys = CodeBackend.keys | {"callable", "python", "in_process", "timeout"}
    required = ("callable",)

    def __init__(self, settings: ModelSettings, media: Media) -> None:
        if settings.python is not None and settings.in_process:
            raise InputError("`in_process` runs a model in groundscore's own Python, not in `python`. Remove one.")
        self._project = media.files.absolute(".")
        self._interpreter = Interpreter(settings.python, self._project)
        self._code = UserCode(settings.callable or "", media.files, setting="callable", locate=self._interpreter.locate)
        self._supervisor: Supervisor | None = None
        self._until_stop = ExitStack()
        super().__init__(settings, media, source=self._code.file if settings.version is None else None)

    def code_identity(self) -> list[Any]:
        # With a `version`, the user says when the code has changed.
        source = self._code.source_digest() if self.settings.version is None else self._code.module
        return [source, self._code.attribute]

    def check(self) -> None:
        self._interpreter.executable()

    def _stays_here(self) -> bool:
        """Whether it is to run in this process, or can run nowhere else."""
        code = self._code
        if self.settings.python is not None:
            return False
        if self.settings.in_process or os.name != "posix":
            return True
        if code.is_beside:
            return False
        if code.module == "__main__":
            return True
        found = self._interpreter.locate_in_a_worker(code.module)
        return found is None or os.path.realpath(found) != os.path.realpath(code.file)

    def _start_model(self) -> None:
        from groundscore.models.worker.in_process import in_project
        from groundscore.models.worker.supervisor import Supervisor

        settings, stays_here = self.settings, self._stays_here()
        key = digest(self.identity, settings.batch_size is None, self._project, settings.python, stays_here)
        with ExitStack() as stack:
            if stays_here:
                stack.enter_context(in_project(self._project, self._sources()))
                self._predict = resident.resident(key, self._load_here)
            else:
                self._supervisor = resident.resident(key, lambda: Supervisor(self._interpreter), Supervisor.unload)
                self._supervisor.attach(self._load_in, self.media, self._reader)
                stack.callback(self._supervisor.detach)
            self._until_stop = stack.pop_all()

    def stop(self) -> None:
        self._until_stop.close()

    def _sources(self) -> dict[str, str]:
        """The Python files that are never taken from a cache, with their digests."""
        return self._dependencies.sources | {self._code.file: file_digest(self._code.file)}

    def load(self) -> PredictBatch:
        from groundscore.models.worker.in_process import forget_old_code

        forget_old_code(self._code, self._project, self._sources())
        predict = _set_up(self._code.load(), self.settings)
        if self.settings.batch_size:
            return lambda requests: predict(requests)
        return lambda requests: [predict(requests[0])]

    def _load_in(self, worker: "WorkerProcess") -> None:
        code, settings = self._code, self.settings
        self._needs_checking = True
        self._dependencies.require_unchanged()
        model = {
            "project": self._project,
            "module": code.module,
            "file": code.file,
            "source": self.media.files.read(code.file) if code.is_beside else None,
            "attribute": code.attribute,
            "args": settings.args,
            "other_sources": list(self._sources()),
            "takes_batches": bool(settings.batch_size),
        }
        try:
            outcome, cause = worker.ask("load", model)
        except WorkerLost as lost:
            outcome, cause = "lost", str(lost)
        self._dependencies.require_unchanged()  # First, since half-written weights also make loading fail.
        if outcome == "lost":
            raise GroundscoreError(f"the process of {settings.callable} {cause} while it loaded the model.")
        if outcome == "import failed":
            raise code.failed_on_import(cause)
        if outcome == "absent":
            raise code.lacks_its_attribute()
        if outcome == "setup failed":
            raise _cannot_be_set_up(settings, cause)

    def _answers(self, requests: list["Request"]) -> list[Any]:
        if self._supervisor is None:
            return super()._answers(requests)
        return self._supervisor.answers(requests, timeout=self.settings.timeout, is_concurrent=self.concurrency > 1)

    def _drop_model(self) -> None:
        if self._supervisor is None:
            super()._drop_model()
        else:
            self._supervisor.distrust()

    def warnings(self) -> list[str]:
        warnings = super().warnings()
        if self._supervisor is None and self.settings.timeout is not None:
            warnings.append("it runs in groundscore's own process, where `timeout` has no effect.")
        if self.settings.version is None and (unlisted := self._dependencies.unlisted(self.settings.args)):
            warnings.append(
                f"it seems to use {first_few(unlisted)}, whose change would leave its old scores standing. "
                "List such files in `depends`, which asks it again, or give it a `version`."
            )
        return warnings


class PlugInPredictor(CodeBackend):
    """A `Predictor` that another package adds."""

    def code_identity(self) -> list[Any]:
        return [PREDICTORS.get(self.settings.kind or "").version]

    def load(self) -> PredictBatch:
        predictor = _set_up(PREDICTORS.get(self.settings.kind or ""), self.settings)
        return lambda requests: predictor.predict_batch(requests)


def _set_up(target: Any, settings: ModelSettings) -> Any:
    try:
        return with_args(target, settings.args)
    except GroundscoreError:
        raise
    except Exception as error:
        raise _cannot_be_set_up(settings, describe_exception(error)) from error


def _cannot_be_set_up(settings: ModelSettings, cause: str) -> InputError:
    return InputError(f"{settings.callable or settings.kind} cannot be set up with its `args`: {cause}")
