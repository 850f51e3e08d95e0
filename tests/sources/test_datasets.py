"""Objects of Hugging Face's `datasets` as the truth and as the predictions."""

import numpy as np
import pytest
from PIL import Image
from support import block, quietly, values

import groundscore
from groundscore import InputError

pytestmark = pytest.mark.models  # The library is installed together with the models.
BY_POSITION = {"id": "@position"}


@pytest.fixture(scope="module")
def datasets():
    import datasets

    return datasets


def test_selected_shuffled_and_filtered_rows_come_in_the_datasets_order(datasets):
    whole = datasets.Dataset.from_dict({"count": list(range(9000))})
    part = whole.select(range(100, 9000)).shuffle(seed=0).filter(lambda row: row["count"] % 3 > 0)
    rows = [{"count": row["count"] + 1} for row in part]
    options = {"map": BY_POSITION, "truth_map": BY_POSITION}
    for data in (part, part.with_format("numpy"), part.to_iterable_dataset()):
        assert values(data, rows, ["count_mae"], **options) == {"count_mae": 1}
        assert values(rows, data, ["count_mae"], **options) == {"count_mae": 1}
    assert part.format["type"] is None


def test_a_dataset_in_torchs_format_is_read(datasets):
    data = datasets.Dataset.from_dict({"id": [7], "boxes": [[0, 0, 4, 4]]}).with_format("torch", columns=["boxes"])
    assert values(data, [{"id": 7, "boxes": [0, 0, 4, 2]}], ["box_iou"]) == {"box_iou": 0.5}
    assert data.format["type"] == "torch"


def test_images_and_masks_are_embedded_named_or_arrays(datasets):
    Image.new("RGB", (20, 10)).save("photo.png")
    Image.fromarray(block(0, 0, 5, 4)).save("mask.png")
    photos = {"id": [0, 1], "image": [Image.new("RGB", (40, 40)), "photo.png"], "boxes": [[0, 0, 20, 10]] * 2}
    truth = datasets.Dataset.from_dict(photos, features=photo_features(datasets))
    whole = [{"id": at, "boxes": [0, 0, 1, 1]} for at in range(2)]
    assert values(truth, whole, ["box_iou"], boxes="xyxy/1") == {"box_iou": (1 / 8 + 1) / 2}

    def masks(feature, cells):
        features = datasets.Features(id=datasets.Value("int64"), mask=feature)
        return datasets.Dataset.from_dict({"id": [0, 1], "mask": cells}, features=features)

    pictures = masks(datasets.Image(), [Image.fromarray(block(0, 0, 5, 8)), "mask.png"])
    dense = masks(datasets.Array2D((10, 10), "uint8"), [block(0, 0, 5, 4).astype(np.uint8)] * 2)
    assert values(pictures, dense, ["giou"]) == values(dense, pictures, ["giou"]) == {"giou": 0.75}


def photo_features(datasets):
    boxes = datasets.Sequence(datasets.Value("int64"))
    return datasets.Features(id=datasets.Value("int64"), image=datasets.Image(), boxes=boxes)


def test_classes_are_read_by_name(datasets):
    classes = datasets.ClassLabel(names=["cat", "dog"])
    features = {"id": datasets.Value("int64"), "kind": classes, "found": {"names": datasets.Sequence(classes)}}
    columns = {"id": [0, 1], "kind": [1, -1], "found": [{"names": [0]}, {"names": [1]}]}
    truth = datasets.Dataset.from_dict(columns, features=datasets.Features(features))
    replies = [{"id": 0, "answer": "cat"}, {"id": 1, "answer": "cat"}]
    frame = quietly(groundscore.score, truth, replies, truth_map={"answer": "found.names"}, by="kind")
    figures = dict(frame.select("subgroup", "value").iter_rows())
    assert (figures[""], figures["kind=dog"]) == (0.5, 1)


def test_a_transform_and_a_stream_without_features_are_read_as_they_iterate(datasets):
    truth = datasets.Dataset.from_dict({"id": [0, 1], "count": [3, 4]})
    doubled = truth.with_transform(lambda batch: batch | {"count": [2 * count for count in batch["count"]]})
    streamed = truth.to_iterable_dataset().map(lambda row: {"count": 2 * row["count"]})
    assert values(truth, doubled, ["count_mae"]) == values(truth, streamed, ["count_mae"]) == {"count_mae": 3.5}


def test_a_dataset_dict_needs_a_split(datasets):
    val, test = (datasets.Dataset.from_dict({"id": [0], "count": [count]}) for count in (3, 5))
    splits = datasets.DatasetDict(val=val, test=test)
    assert values(splits, val, ["count_mae"], split="test") == {"count_mae": 2}
    with pytest.raises(InputError, match="has the splits test, val"):
        groundscore.score(splits, val)
    with pytest.raises(InputError, match=r'Give one of them, as in predictions\["val"\]'):
        groundscore.score(val, splits)


def test_refcoco_is_recognised_as_a_dataset(datasets):
    columns = {"question_id": ["5"], "answer": [["a", "b"]], "bbox": [[0.0, 0.0, 8.0, 4.0]]}
    truth = datasets.Dataset.from_dict(columns | {"image": [Image.new("RGB", (8, 4))]})
    assert values(truth, [{"id": "5/1", "boxes": [0, 0, 1, 1]}], boxes="xyxy/1") == {"box_prec@0.5": 0.5}
