from contextlib import suppress

import numpy as np
import pytest
from support import values

from groundscore.predictions.replies.asked import Asked
from groundscore.predictions.replies.declining import NoAnswer
from groundscore.predictions.replies.geometry.dialects import DIALECTS
from groundscore.predictions.replies.geometry.frames import qwen_size
from groundscore.predictions.replies.reading import read_reply
from groundscore.schemas.errors import BadValue
from groundscore.schemas.options import ReadingOptions

BOX, OTHER = [100, 200, 300, 400], [500, 600, 700, 800]
CHOICES = ["a red kite", "a blue boat", "a green bus", "a grey wall"]


def parsed(reply, task, field, dialect=None, choices=None, finish_reason=None):
    try:
        return read_reply(reply, finish_reason, Asked(task=task, choices=choices, size_wh=(1000, 1000)), ReadingOptions(dialect=dialect))[
            field
        ]
    except NoAnswer as no_answer:
        return no_answer.status


@pytest.mark.parametrize(
    ("dialect", "reply", "boxes"),
    [
        ("pixels", "In this 640 by 480 image: (x1=100, y1=200, x2=300, y2=400).", [BOX]),
        ("pixels", "Top-left (x=100, y=200), and far below it (x=300, y=400)", [BOX]),
        ("pixels", "xmin: 100, xmax: 300, ymin: 200, ymax: 400", [BOX]),
        ("pixels", '{"x": 100, "y": 200, "width": 200, "height": 200}', [BOX]),
        ("pixels", "[[100, 200], [300, 400]]", [BOX]),
        ("pixels", "It is [300, 400, 100, 200]. So: [300, 400, 100, 200]", [BOX]),
        ("pixels", "Perhaps [0, 0, 9, 9].</think>\\boxed{[100, 200, 300, 400]}", [BOX]),
        ("pixels", "Not [0, 0, 9, 9]. <answer>[100, 200, 300, 400]</answer>", [BOX]),
        ("pixels", "[[100, 200, 300, 400], [500, 600, 700, 80", [BOX]),
        ("pixels", "[100, 200, 300, 40", "unparsed"),
        ("pixels", "I'm sorry, I can't identify people.", "refused"),
        ("pixels", '{"boxes": []}', []),
        ("unit", "[0.1, .2, 3e-1, 0.4]", [BOX]),
        (
            "qwen2-vl",
            "<|box_start|>(100,200),(300,400)<|box_end|><|box_start|>(500,600),(700,800)<|box_end|>",
            [BOX, OTHER],
        ),
        ("qwen3-vl", "[{'label': 'cup [1, 2, 3, 4]', 'bbox_2d': [100, 200, 300, 400,],},]", [BOX]),
        (
            "qwen3-vl",
            '{"objects": [{"bbox_2d": [100, 200, 300, 400]}, {"bbox_2d": ["500", "600", "700", "800"]}]}',
            [BOX, OTHER],
        ),
        ("gemini", "[200, 100, 400, 300]", [BOX]),
        ("internvl", "the 2 cups[[100, 200, 300, 400], [500, 600, 700, 800]]", [BOX, OTHER]),
        ("glm-v", "<|begin_of_box|>100,200,300,400<|end_of_box|>", [BOX]),
        (
            "glm-v",
            "<|begin_of_box|>[100,200,300,400]<|end_of_box|>, <|begin_of_box|>[500,600,700,800]<|end_of_box|>",
            [BOX, OTHER],
        ),
        ("xiaomi-lens", "<bbox>100, 200, 300, 400</bbox><bbox>500 600 700 800</bbox>", [BOX, OTHER]),
        ("seed-vl", "cup (left): 100 200 300 400", [BOX]),
        ("florence-2", "cup<loc_99><loc_199><loc_299><loc_399>", [[99.5, 199.5, 299.5, 399.5]]),
    ],
)
def test_boxes(dialect, reply, boxes):
    assert parsed(reply, "grounding", "boxes", dialect) == boxes


@pytest.mark.parametrize(
    ("dialect", "reply", "points"),
    [
        ("molmo", '<points x1="10" y1="20" x2="30.0" y2="40" alt="cups">cups</points>', [[100, 200], [300, 400]]),
        ("qwen3-vl", '[{"point_2d": [100, 200]}, {"point_2d": [300, 400]}]', [[100, 200], [300, 400]]),
        ("gemini", '[{"point": [200, 100]}]', [[100, 200]]),
        ("seed-vl", "<point>100 200</point>", [[100, 200]]),
        ("seed-vl", "100 200", [[100, 200]]),
    ],
)
def test_points(dialect, reply, points):
    assert parsed(reply, "grounding", "points", dialect) == points


@pytest.mark.parametrize(
    ("reply", "count"),
    [
        ("None.", 0), ("I don't see any cats.", 0), ("No, there are 3.", 3), ("one hundred and five", 105),
        ("A dozen eggs", 12), ("Seventeen", 17), ("**4**", 4), ("４", 4), ("答案是3个", 3), ("\\boxed{7}", 7),
        ("There are 3 cups; the one on the left is red.", 3), ("1. cup\n2. cup\nThere are 2 cups.", 2),
        ("2 red and 3 blue, 5 in total.", 5), ("2 + 3 = 5", 5), ("The total is 2 + 3 = 5.", 5),
        ("Total: 4. Wait, one is hidden. Final answer: 5", 5), ("The answer is 5, not 4.", 5),
        ("I count 2 cats and 3 dogs.", "unparsed"), ("3 or 4", "unparsed"), ("The answer is 3-4", "unparsed"),
        ("There are no cats, but 2 dogs.", "unparsed"), ("2.5", "unparsed"), ("Many.", "unparsed"), ("", "unparsed"),
        ("The 2nd shelf of a 3D render", "unparsed"), ("I have no idea", "refused"), ("I can't tell.", "refused"),
        ("<think>3", "truncated"),
    ],
)  # fmt: skip
def test_counts(reply, count):
    assert parsed(reply, "counting", "count") == count


def test_a_pointing_model_counts_by_its_points_unless_it_states_a_total():
    points = '<points x1="1" y1="2" x2="3" y2="4">cups</points>'
    assert parsed(points, "counting", "count", "molmo") == 2
    assert parsed(f"Counting the {points} shows a total of 3.", "counting", "count", "molmo") == 3
    assert parsed("There are none.", "counting", "count", "molmo") == 0


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("b", "B"), ("(C)", "C"), ("D) a grey wall", "D"), ("The answer is a blue boat.", "B"), ("Option C", "C"),
        ("The answer is A because it flies.", "A"), ("The answer is A blue boat", "B"), ("B is right.", "B"),
        ("Answer: A. On reflection, the answer is D.", "D"), ("It shows a green bus.", "C"),
        ("A dog.", "unparsed"), ("A or B", "unparsed"), ("A, B", "unparsed"), ("The answer is B or C", "unparsed"),
        ("It is not a red kite.", "unparsed"), ("B is wrong.", "unparsed"), ("E", "unparsed"),
        ("A. a red kite\nB. a blue boat", "unparsed"), ("I cannot tell", "refused"),
    ],
)  # fmt: skip
def test_choices(reply, letter):
    assert parsed(reply, "qa", "answer", choices=CHOICES) == letter


def test_a_reply_cut_off_at_the_token_limit_counts_only_if_it_already_answered():
    assert parsed("I see 3 cups on the left and", "counting", "count", finish_reason="length") == "truncated"
    assert parsed("<answer>3</answer> because", "counting", "count", finish_reason="length") == 3
    assert parsed("Yes, because the", "qa", "answer", finish_reason="length") == "Yes, because the"
    assert parsed("The object is an", "qa", "answer", finish_reason="length") == "truncated"


@pytest.mark.parametrize(
    ("truth", "reply", "right"),
    [
        ("3.5", "3.5.", 1),
        ("3.5", "35", 0),
        ("A", "a", 1),
        ("C++", "**C++**", 1),
        ("cup", "Answer: The CUP!", 1),
        ("no", "Nothing", 0),
        ("no", "No-one knows; yes", 0),
    ],
)
def test_open_answers(truth, reply, right):
    assert values([{"id": 1, "answer": truth}], [{"id": 1, "reply": reply}]) == {"accuracy": right}


def test_qwens_resize_rule():
    assert qwen_size(640, 480, 12_845_056) == (644, 476)
    assert qwen_size(70, 98, 12_845_056) == (56, 112)  # Ties go to even.
    assert qwen_size(20, 30, 12_845_056) == (56, 84)
    assert qwen_size(2240, 1120, 1_003_520) == (1400, 700)


def test_labels_and_scores_in_a_reply_serve_detection():
    truth = [
        {"id": 1, "task": "detection", "boxes": [BOX, OTHER], "labels": ["cup", "dog"], "width": 1000, "height": 1000}
    ]
    reply = "<|ref|>Cup<|/ref|><|det|>[[100, 200, 300, 400], [500, 600, 700, 800]]<|/det|>"
    assert values(truth, [{"id": 1, "reply": reply}], "box_ap50", dialect="deepseek-vl2") == {"box_ap50": 0.5}


def test_no_text_crashes_or_hangs_a_parser():
    random = np.random.default_rng(0)
    pieces = [*"[](){},.:=- \n1", "1e999", '"bbox_2d"', "x=", "y1=", "<think>", "</think>",
              "<answer>", "\\boxed{", "<loc0001>",
              "<loc_1>", "one ", "answer is ", "A", '"mask": "data:,x"', "<ref>", "<bbox>", "[1, 2, 3, 4]"]  # fmt: skip
    replies = ["".join(random.choice(pieces, random.integers(30))) for _ in range(600)] + [p * 20_000 for p in pieces]
    dialects = DIALECTS.names()
    for number, reply in enumerate(replies):
        for task, choices in (("grounding", None), ("counting", None), ("qa", None), ("qa", CHOICES)):
            with suppress(NoAnswer, BadValue):
                options = ReadingOptions(dialect=dialects[number % len(dialects)])
                assert read_reply(reply, None, Asked(task=task, choices=choices, size_wh=(64, 48)), options)
