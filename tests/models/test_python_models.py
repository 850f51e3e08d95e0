import pytest
from support import with_warnings

import groundscore
from groundscore import GroundscoreError

MODULE = """
from pathlib import Path
import numpy as np

class Net:
    def __init__(self, width):
        self.width = width
        self.note("set up")

    def note(self, text):
        with open(Path(__file__).parent / "asked.log", "a") as log:
            log.write(text.replace(" ", "-") + "\\n")

    def __call__(self, requests):
        self.note(str(len(requests)))
        assert not any(hasattr(request, name) for request in requests for name in ("mask", "boxes", "count", "answer"))
        if any(request.id == "s11" for request in requests):
            raise MemoryError("too large")
        return [{"boxes": np.array([[0, 0, self.width, 6]], np.float32), "density": np.ones((2, 2))} for _ in requests]

def soft(request):
    return {"mask": np.full((10, 10), 0.4)}
"""


def use(lab, entry):
    (lab.folder / "lab_model.py").write_text(MODULE)
    lab.settings["mine"] = f'[models.mine]\nkind = "python"\n{entry}'
    lab.save()


def test_a_class_is_set_up_once_and_a_bad_sample_does_not_fail_its_batch(lab):
    use(lab, 'callable = "lab_model:Net"\nargs = {width = 2}\nbatch_size = 5')
    with pytest.raises(GroundscoreError, match="1 call failed: MemoryError"):
        lab.run()
    assert lab.asked() == ["set-up", "5", "5", "2", "1", "1"]
    assert lab.sql("SELECT sample_id FROM bench WHERE model = 'mine' AND iou = 1 ORDER BY ALL") == [("s0",), ("s7",)]


def test_probabilities_are_never_taken_for_a_mask(lab):
    use(lab, 'callable = "lab_model:soft"')
    assert "`threshold`" in with_warnings(groundscore.run, lab.config, direct=True)[1]
    assert lab.sql("SELECT DISTINCT status FROM predictions WHERE model = 'mine'") == [("invalid",)]


def test_wrong_args_stop_the_model_rather_than_fail_every_sample(lab):
    use(lab, 'callable = "lab_model:soft"\nargs = {cut = 1}')
    with pytest.raises(GroundscoreError, match="unexpected keyword argument 'cut'"):
        lab.run()
    assert lab.sql("SELECT model FROM models") == [("filed",)]


def test_a_batchs_answers_go_to_the_samples_that_they_name(lab):
    use(lab, 'callable = "lab_model:backwards"\nbatch_size = 5')
    with (lab.folder / "lab_model.py").open("a") as module:
        module.write("def backwards(requests): return [{'id': r.id, 'count': int(r.id[1:])} for r in requests[::-1]]")
    lab.run()
    named = lab.sql("SELECT sample_id, count FROM predictions WHERE model = 'mine' ORDER BY count")
    assert named == [(f"s{number}", number) for number in range(12)]


def test_files_that_a_model_uses_without_depending_on_them_are_named(lab):
    entry = 'callable = "uses:predict"\nargs = {weights = "weights.bin", name = "plain text"}'
    (lab.folder / "uses.py").write_text(
        "import os\nimport lab_model\ndef predict(request, **args): return {'boxes': []}"
    )
    use(lab, entry)
    assert "it seems to use weights.bin, lab_model.py, whose" in lab.attempt()[1]
    use(lab, f'{entry}\ndepends = ["*.bin", "lab_model.py"]')
    assert lab.attempt() == ("", "")
