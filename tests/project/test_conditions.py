import pytest

from groundscore import InputError
from groundscore.project.conditions import named_columns


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("true", []),
        ('iou < 0.5 AND "lisa/4000".iou > IOU + iou', [("iou",), ("lisa/4000", "iou"), ("IOU",)]),
        ("prompt = 'lisa.iou < 1' -- or status", [("prompt",)]),
        ("lisa.status.upper() IN ['OK'] OR label.lower() = 'a'", [("lisa", "status"), ("label",)]),
        ("len(list_filter(matched_box_ious, lambda iou: iou > width)) > 0", [("matched_box_ious",), ("width",)]),
        ("CASE WHEN a THEN b::INT BETWEEN c AND d END", [("a",), ("b",), ("c",), ("d",)]),
    ],
)
def test_the_columns_of_a_condition_are_those_that_the_parser_sees(condition, expected):
    assert named_columns(condition) == expected


@pytest.mark.parametrize(
    "text", ["", "a <", "a, b", "a;", "a; SELECT 1", "a) OR (b", "a FROM b", "a AS b", "a UNION SELECT b", "a /*"]
)
def test_anything_but_one_expression_is_refused(text):
    with pytest.raises(InputError, match="SQL condition"):
        named_columns(text)
