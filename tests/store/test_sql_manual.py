"""What `docs/sql.md` says of the calls and the masks holds in a project with a chat model and a segmenter."""

import re

from own_models import write_model
from support import ROOT, block, encode, square

SEGMENTER = """
    import numpy as np

    def segment(request):
        return np.ones((len(request.input_boxes), 10, 10), bool)
"""


def test_the_cost_query_counts_a_models_own_calls_once_and_the_mask_tables_are_as_described(chat_lab, server):
    lab = chat_lab
    write_model(lab.folder, SEGMENTER)
    lab.truth[1]["prompt"] = "s0"  # The same question of the same image is one call.
    lab.truth[2] |= {"mask": [square(0, 0, 2, 2), square(5, 5, 9, 9)], "ignore": square(0, 0, 1, 1)}
    lab.truth[3] = lab.truth[3] | {"mask": None, "boxes": [0, 0, 4, 4], "task": "grounding"}
    halves = [square(0, 0, 10, 5), square(0, 5, 10, 10)]
    lab.answers = [
        {"id": "s0", "mask": halves},
        {"id": "s1", "mask": []},
        {"id": "s2", "boxes": [0, 0, 5, 5]},
        {"id": "s4", "mask": "no such file"},
    ]
    lab.configure(
        head='inbox = "predictions/{model}/{benchmark}.jsonl"',
        price="price = { input = 2.0, output = 10.0 }",
        segmenter='segmenter = { callable = "lab_model:segment", in_process = true }',
    )
    lab.run()

    sent = len(server.take())
    (query,) = re.findall(r"```sql\n(-- What does each model cost.*?)```", (ROOT / "docs/sql.md").read_text(), re.S)
    ((model, calls, tokens, cost),) = lab.sql(query)
    assert (model, sent, calls, tokens) == ("mine", 11, 11, 11 * 110)
    assert round(cost * 1e6, 6) == 11 * (100 * 2 + 10 * 10)
    assert lab.sql("SELECT count(*) >= 11 FROM calls WHERE step = 'segment'") == [(True,)]

    truths = dict(lab.sql("SELECT sample_id, counts FROM truth_masks"))
    assert lab.sql("SELECT count(*) FROM truth_masks") == [(11,)] and "s3" not in truths
    assert truths["s2"] == encode(block(0, 0, 2, 2) | block(5, 5, 9, 9))["counts"]
    filed = lab.sql("SELECT sample_id, counts FROM predicted_masks WHERE model = 'filed' ORDER BY ALL")
    assert filed == [("s0", [half["counts"] for half in halves]), ("s1", [])]
    segmented = "SELECT unnest(counts) FROM predicted_masks WHERE model = 'mine' AND sample_id = 's0'"
    assert lab.sql(segmented) == [(square(0, 0, 10, 10)["counts"],)]
