"""From the menus and fields of the list of samples to the SQL that finds and orders them."""

from dataclasses import dataclass, field

from groundscore.core.errors import InputError, unknown
from groundscore.explorer import subgroups
from groundscore.explorer.results import OpenResults
from groundscore.project.conditions import named_columns
from groundscore.schemas.names import STATUSES, view_name
from groundscore.scoring.error_kinds import KINDS
from groundscore.scoring.metrics import Metric, find_metrics, registered_name
from groundscore.scoring.protocols import protocol_of
from groundscore.scoring.statistic import built_in_statistics
from groundscore.store.sql.database import literal, quoted

ORDERS = ("worst", "best", "gap", "ahead", "behind", "listed")
_OF_TWO_MODELS = ("gap", "ahead", "behind")
# The columns by which samples can be ordered in place of `sample_score`.
_MEASURES = ("iou", "box_iou", "boundary_iou", "matched_mask_iou", "point_hit", "correct", "count_error")
# Of the samples that their statistic covers, these metrics rest on only some.
_RESTS_ON = {"n_acc": "NOT has_target", "t_acc": "has_target"}
LONGEST_TEXT = 10_000


@dataclass(frozen=True, kw_only=True)
class Search:
    """Its fields are named as in the page's address."""

    benchmark: str
    models: list[str]  # One or two. Outcome, order and a score that is named without a model go by the first.
    find: str = ""
    tags: list[str] = field(default_factory=list)  # Each like "domain=aerial".
    outcome: str = ""  # A status, a kind of error, "right", "failed" or "failed by all".
    where: str = ""
    metric: str = ""  # Only the samples behind this metric, ordered by its statistic.
    order: str = "worst"


class Query:
    """A search as SQL over the benchmark's view."""

    def __init__(self, results: OpenResults, search: Search) -> None:
        results.check_models(search.benchmark, search.models)
        if max(map(len, [search.find, search.where, *search.tags])) > LONGEST_TEXT:
            raise InputError(f"a search or a condition may have up to {LONGEST_TEXT:,} characters. Shorten it.")
        self._results, self._search = results, search
        self._view = quoted(view_name(search.benchmark))
        self._of_benchmark = f"benchmark = {literal(search.benchmark)}"
        self._tags = subgroups.tag_names(results, search.benchmark)
        self._joined: dict[str, tuple[str, dict[str, None]]] = {}  # By its name in the query: a model and its columns.
        self._metric = self._chosen_metric()
        tests = [subgroups.condition(results, search.benchmark, subgroup) for subgroup in search.tags]
        tests += [self._outcome(), self._behind_the_metric(), self._text_search(), self._own_condition()]
        self._tests = " AND ".join([f"model = {literal(search.models[0])}", *filter(None, tests)])

    def count(self) -> str:
        return f"SELECT count(*) AS count {self._source()}"

    def ids(self) -> str:
        """In order. Ties go by the benchmark's own order, so that pages neither overlap nor leave gaps."""
        keys = ", ".join([*self._order(), "sample_number"])
        return f"SELECT sample_id {self._source()}\nORDER BY {keys}"

    def _source(self) -> str:
        # A model that is named like the benchmark would be hidden by the view's name.
        alias = ' AS "The samples"' if view_name(self._search.benchmark).lower() in self._joined else ""
        lines = [f"FROM {self._view}{alias}"]
        for name, (model, columns) in self._joined.items():
            # As one struct, another model's scores leave the first's names unambiguous.
            packed = f"struct_pack({', '.join(map(quoted, columns))}) AS {quoted(name)}"
            of_model = f"{self._of_benchmark} AND model = {literal(model)}"
            lines.append(f"JOIN (SELECT sample_number, {packed} FROM scores WHERE {of_model}) USING (sample_number)")
        return "\n".join([*lines, f"WHERE {self._tests}"])

    def _score(self, side: int, column: str) -> str:
        """A column of the first or the second model. The view lacks ours where the user's have their names."""
        if side == 0 and column not in self._tags and column in self._results.columns(self._view):
            return quoted(column)
        name = ("Left model", "Right model")[side]
        self._joined.setdefault(name, (self._search.models[side], {}))[1][column] = None
        return f"{quoted(name)}.{quoted(column)}"

    def _chosen_metric(self) -> Metric | None:
        if not self._search.metric:
            return None
        # Never by `metrics_named`: any site can link here, and a name such as `file:function` would run that code.
        board = self._results.boards.get(self._search.benchmark)
        shown = [metric for metric in (board.metrics if board else ()) if metric.name == self._search.metric]
        return (shown or find_metrics([self._search.metric]))[0]

    def _outcome(self) -> str:
        outcome = self._search.outcome
        if not outcome:
            return ""
        if outcome in STATUSES:
            return f"status = {literal(outcome)}"
        kind_column, score_column = self._results.kind_column, self._results.score_column
        if outcome == "failed by all":
            failed = f"GROUP BY ALL HAVING count({kind_column}) > 0 AND count({kind_column}) = count({score_column})"
            return f"sample_number IN (SELECT sample_number FROM scores WHERE {self._of_benchmark} {failed})"
        kind = self._score(0, kind_column)
        if outcome == "right":
            return f"{kind} IS NULL AND {self._score(0, score_column)} IS NOT NULL"
        if outcome == "failed":
            return f"{kind} IS NOT NULL"
        if outcome not in KINDS:
            raise unknown("outcome", outcome, ["right", "failed", "failed by all", *KINDS, *STATUSES])
        return f"{kind} = {literal(outcome)}"

    def _behind_the_metric(self) -> str:
        if self._metric is None:
            return ""
        name, rests_on = registered_name(self._metric.name), dict(_RESTS_ON)
        if protocol_of(self._results.head.benchmarks[self._search.benchmark].info).precision_needs_target:
            rests_on["prec@T"] = "has_target"
        applies = f"{self._score(0, self._metric.statistic.first_column)} IS NOT NULL"
        return f"{applies} AND {rests_on[name]}" if name in rests_on else applies

    def _text_search(self) -> str:
        if not (text := self._search.find.strip()):
            return ""

        def holds(*columns: str) -> str:
            return " OR ".join(f"contains(lower({column}::VARCHAR), lower({literal(text)}))" for column in columns)

        of_models = f"{self._of_benchmark} AND model IN ({', '.join(map(literal, self._search.models))})"
        said = f"SELECT sample_id FROM predictions WHERE {of_models} AND ({holds('reply', 'answer', 'detail')})"
        true = f"SELECT sample_id FROM samples WHERE {self._of_benchmark} AND ({holds('true_answers', 'choices')})"
        own = holds("sample_id", "prompt", "label", "image", *map(quoted, self._tags))
        return f"({own} OR sample_id IN ({said} UNION ALL {true}))"

    def _own_condition(self) -> str:
        """As with `--where`, `lisa.iou` is that model's score."""
        if not (condition := self._search.where.strip()):
            return ""
        models, scores = self._results.models(self._search.benchmark), self._results.columns("scores")
        for first, *rest in named_columns(condition):
            if rest or first.lower() not in self._tags:
                self._require_stored((rest or [first])[0].lower())
            alike = [model for model in models if model.lower() == first.lower()]
            if rest and alike and rest[0].lower() in scores:
                model = first if first in alike else alike[0]
                joined_model, columns = self._joined.setdefault(first.lower(), (model, {}))
                if joined_model != model:
                    raise InputError(f"SQL ignores case, so it cannot tell {model} from {joined_model}. Use only one.")
                columns[rest[0].lower()] = None
        return f"({condition}\n)"

    def _require_stored(self, column: str) -> None:
        """`--where` computes such a statistic when it is asked for. Here it would be null, and nothing would match."""
        for statistic in built_in_statistics():
            if column in statistic.columns and not statistic.is_always_computed:
                stored = f"SELECT true FROM scores WHERE {self._of_benchmark} AND {column} IS NOT NULL LIMIT 1"
                if not self._results.remembered(stored):
                    raise InputError(
                        f"{self._search.benchmark} has no stored {column}. Add a metric that needs it to the "
                        "benchmark's `metrics`, then: groundscore run"
                    )

    def _merit(self, side: int) -> str:
        column = self._metric.statistic.first_column if self._metric else ""
        if column not in _MEASURES:
            return self._score(side, self._results.score_column)
        value = f"{self._score(side, column)}::DOUBLE"
        return f"-abs({value})" if column == "count_error" else value

    def _order(self) -> list[str]:
        """Unscored samples come last in every order, and a miss is worse than any answer of the same score."""
        order, text = self._search.order, self._search.find.strip()
        if order not in ORDERS:
            raise unknown("order", order, ORDERS)
        if order in _OF_TWO_MODELS and len(self._search.models) < 2:
            raise InputError(f'the order "{order}" needs two models. Choose one to stand beside the first.')
        keys = [f"sample_id = {literal(text)} DESC"] if text else []
        if order in _OF_TWO_MODELS:
            gap = f"({self._merit(0)}) - ({self._merit(1)})"
            keys.append({"gap": f"abs({gap}) DESC", "ahead": f"{gap} DESC", "behind": gap}[order])
        elif order != "listed":
            direction = "" if order == "worst" else " DESC"
            keys += [f"{self._merit(0)}{direction}", f"status = 'ok'{direction}"]
        return keys
