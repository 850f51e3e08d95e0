"""A stored benchmark whose files come to be recognised as another format. All data here is synthetic."""

from pathlib import Path

import pytest
from support import overall, quietly, with_warnings, write_rows

import groundscore
from groundscore.pipeline.commands.check import check_project
from groundscore.project.project import Project
from groundscore.project.survey import Scope, take_survey
from groundscore.sources.layouts.screenspot import ScreenSpot

ROW = {"id": "a", "img_filename": "a.png", "img_size": [100, 80], "bbox": [10, 10, 30, 20], "instruction": "press"}


@pytest.fixture
def stored_as_samples(monkeypatch):
    def store(rest):
        write_rows("screens.jsonl", [ROW])
        configure(rest)
        with monkeypatch.context() as before_the_upgrade:
            before_the_upgrade.setattr(ScreenSpot, "recognises", lambda self, origin: False)
            quietly(groundscore.run, direct=True)
        configure(f'by = ["none"]\n{rest}')  # Like an upgrade, this has the benchmark read again.

    return store


def configure(rest):
    Path("groundscore.toml").write_text(f'[benchmarks.b]\npath = "screens.jsonl"\ntruth_boxes = "xyxy"\n{rest}')


def test_a_model_is_asked_again_only_if_the_user_switches(stored_as_samples, server):
    model = f'[models.m]\nkind = "chat"\nmodel = "m"\nbase_url = "{server.url}"\ndialect = "pixels"\n'
    stored_as_samples(model)
    assert len(server.take()) == 1
    for _ in range(2):
        findings = [one.finding for one in check_project(take_survey(Project("groundscore.toml"), Scope()))]
        assert sum("still read as samples" in finding for finding in findings) == 1
        planned, ran = with_warnings(groundscore.plan), with_warnings(groundscore.run, direct=True)
        assert planned[0] == ran[0] and not server.take()
        for _, said in (planned, ran):
            assert 'format = "samples" to stay, or format = "screenspot" to switch' in said
    configure(f'format = "screenspot"\n{model}')
    assert "format" not in with_warnings(groundscore.plan)[1] and quietly(groundscore.plan)["predicted"] == 1


def test_a_stored_copy_of_the_truth_waits_for_its_file(stored_as_samples):
    file = write_rows("m.jsonl", [{"id": "a", "bbox": ROW["bbox"], "click": [0, 0]}])
    model = '[models.m]\nkind = "files"\npath = "m.jsonl"\nboxes = "xyxy"\n'
    stored_as_samples(model)
    file.unlink()
    assert "now read in the format screenspot" in with_warnings(groundscore.run, direct=True)[1]
    assert "now read" not in with_warnings(groundscore.run, direct=True)[1]
    table, said = with_warnings(groundscore.table)
    assert overall(table) == {"point_acc": None} and "before a change to: format" in said
    configure(f'format = "samples"\n{model}')
    quietly(groundscore.run, direct=True)
    assert overall(quietly(groundscore.table)) == {"box_prec@0.5": 1}
