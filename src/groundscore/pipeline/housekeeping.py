"""Changes to a store that need no stage: before and after a run, and for `forget`."""

import msgspec

from groundscore.project.project import Project
from groundscore.project.shared_files import shares_with_its_parent
from groundscore.project.survey import Survey
from groundscore.project.units import check_globs, selected
from groundscore.store.manifest import BenchmarkRecord, Manifest, UnitRecord
from groundscore.store.sql import database, sql_schema
from groundscore.store.store import Store


def before_a_run(survey: Survey) -> bool:
    """Drop what left the project, and note the new stamps of touched files. Returns whether any result went."""
    restamped = {file: survey.store.write_stamps(stamps) for file, stamps in survey.restamped.items()}

    def tidy(manifest: Manifest) -> None:
        survey.departures.apply(manifest)
        for name, record in manifest.benchmarks.items():
            manifest.benchmarks[name] = msgspec.structs.replace(
                record, stamps=restamped.get(record.stamps, record.stamps)
            )
        for benchmark, model, unit in manifest.all_units():
            manifest.units[benchmark][model] = msgspec.structs.replace(
                unit, stamps=restamped.get(unit.stamps, unit.stamps)
            )

    if restamped or survey.departures:
        survey.head = survey.store.commit(tidy)
    return bool(survey.departures)


def database_is_behind(store: Store) -> bool:
    database.adopt_copy(store)
    return database.published_version(store) != sql_schema.version_of(store.head())


def after_a_run(survey: Survey) -> None:
    """Leave what lets the next run find quickly that it has nothing to do."""
    head = survey.store.head()
    if head.number:
        survey.store.log.save_head()
        records: list[BenchmarkRecord | UnitRecord] = [
            *head.benchmarks.values(),
            *(record for _, _, record in head.all_units()),
        ]
        survey.store.stamp_copies.save((record.stamps for record in records), survey.store.read)
        survey.fingerprints.remember({component for record in records for component in record.components})


def forget(project: Project, models: list[str], benchmarks: list[str]) -> list[tuple[str, str]]:
    """Drop models' results from the tables. Their replies stay in the journal."""
    from groundscore.store.sql.publishing import publish

    store = Store(project.store_url)
    head = store.head()
    stored = [(benchmark, model) for benchmark, units in head.units.items() for model in project.in_order(units)]
    check_globs("model", models, [model for _, model in stored])
    check_globs("benchmark", benchmarks, [benchmark for benchmark, _ in stored])

    def goes(name: str, model: str) -> bool:
        """A subset's results go with the parent's that they were taken from."""
        is_shared = shares_with_its_parent(head, name, model)
        return selected(name, benchmarks) or (is_shared and goes(head.benchmarks[name].parent, model))

    dropped = [(name, model) for name, model in stored if selected(model, models) and goes(name, model)]

    def drop(manifest: Manifest) -> None:
        for benchmark, model in dropped:
            manifest.units.get(benchmark, {}).pop(model, None)

    store.commit(drop)
    publish(store, project.root, None)
    return dropped
