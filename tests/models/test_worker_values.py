"""A model in a worker is given, and may return, the same as one in groundscore's own process."""

import io
import json
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from own_models import ask, backend_for, decoded, fields, media, request, started, write_model, write_photo
from PIL import Image, ImageOps
from support import block, encode

from groundscore import InputError
from groundscore.core.errors import InputUnavailable
from groundscore.geometry.masks import Mask
from groundscore.models.requests import Exemplar, Photo

SHOWS = """
    import dataclasses
    import numpy as np

    def predict(request):
        seen = {name: getattr(request, name) for name in dir(request) if not name.startswith("_")}
        seen["image"] = np.asarray(dataclasses.replace(request, prompt="another").image)
        seen["images"] = [np.asarray(image) for image in request.images]
        seen["frames"] = list(request.frames)
        seen["exemplars"] = [[np.asarray(one.image), one.mask] for one in request.exemplars]
        assert request.image is request.image and request.exemplars[0].mask.flags.writeable
        return {"count": 1, "extra": seen}
"""


def test_a_request_has_every_public_attribute_and_the_same_pixels():
    pixels, exif, mask = write_photo(), Image.Exif(), block(1, 0, 3, 2, 6, 4)
    exif[0x0112] = 6
    write_photo("turned.jpg", exif=exif)
    plain = {"prompt": "die Tasse ☕", "choices": ["x"], "label": "cup", "input_points": [[1.5, 2]], "width": 6}
    exemplar = Exemplar(Photo("photo.png", media()), Mask(4, 6, encode(mask)["counts"].encode()))
    with started(backend_for(SHOWS)) as model:
        (reply,) = ask(model, request(**plain, exemplars=[exemplar], _further=[Photo("turned.jpg", media())]))
    seen = json.loads(reply.extra)
    assert set(seen) == {name for name in dir(request()) if not name.startswith("_")}
    assert {name: seen[name] for name in plain} == plain
    assert seen["image"] == pixels.tolist()
    assert seen["images"] == [np.asarray(ImageOps.exif_transpose(Image.open("turned.jpg"))).tolist()]
    assert seen["exemplars"] == [[pixels.tolist(), mask.tolist()]]


def test_an_image_is_read_and_numpy_is_imported_only_when_they_are_used():
    source = """
        def predict(request):
            if request.id == "looks":
                request.image
            return {"answer": sorted({"numpy", "PIL", "groundscore"} & set(sys.modules))}
    """
    Path("torn.png").write_text("no image")
    with started(backend_for(source)) as model:
        assert fields(*ask(model, request("blind", "absent.png"))) == {"answer": []}
        for name, said in [("absent.png", "does not exist"), ("torn.png", "it is not an image file")]:
            with pytest.raises(InputUnavailable, match=said):
                ask(model, request("looks", name))


RETURNS = """
    import array, collections, enum, types
    import numpy as np
    from PIL import Image

    class Colour(str, enum.Enum):
        RED = "red"

    MASK = np.arange(24).reshape(4, 6) % 5 == 0
    LOOP = []
    LOOP.append(LOOP)
    ANSWERS = [
        {"mask": MASK}, {"mask": MASK.T.copy().T}, {"mask": MASK.astype(">u2")}, {"masks": np.stack([MASK, ~MASK])},
        {"mask": Image.fromarray(MASK)}, {"masks": (MASK, Image.fromarray(MASK).convert("L"))}, {"mask": []},
        {"mask": np.zeros((0, 4, 6), bool)}, {"mask": {"size": (4, np.int64(6)), "counts": b"123"}},
        {"boxes": np.float32([[0.1, 0, 2, 2]]), "scores": [np.float16(0.3)], "labels": np.array(["cup"])},
        {"points": [collections.namedtuple("Point", "x y")(1, 2)]}, {"boxes": array.array("d", [0, 0, 1, 1])},
        {"count": np.int8(3)}, {"count": np.array(2.5)}, {"answer": np.bool_(True)}, {"answer": Colour.RED},
        {"density": np.full((2, 3), 0.25, np.float32)}, {"density": [[1, 2]]},
        types.MappingProxyType({"answer": np.str_("B")}), "a reply", {"mask": MASK * 0.5},
        None, 3, {"nothing": 1}, {"error": KeyError("why")}, {"answer": {1, 2}},
        {"count": 1, "overlay": Image.fromarray(MASK)},
    ]

    def predict(request):
        return {"answer": LOOP} if request.id == "loop" else ANSWERS[int(request.id)]
"""


def test_what_is_returned_gives_the_same_replies_as_in_process():
    replies = []
    for in_process in (True, False):
        with started(backend_for(RETURNS, in_process=in_process)) as model:
            replies.append([ask(model, str(number))[0] for number in range(27)])
            assert ask(model, "loop")[0].error
    assert replies[1] == replies[0]
    assert [reply.error is None for reply in replies[1]] == [True] * 21 + [False] * 6
    assert (decoded(fields(replies[1][0])["mask"]) == (np.arange(24).reshape(4, 6) % 5 == 0)).all()


def test_dates_in_args_survive():
    args = tomllib.loads("day = 2024-02-29\nwhen = { at = [2024-02-29T08:00:00+02:00, 07:30:00] }")
    with started(backend_for("def predict(request, **args): return repr(args)", args=args)) as model:
        assert fields(*ask(model, "a")) == {"reply": repr(args)}


def test_the_files_of_the_worker_hide_none_of_the_project():
    for name in ("requests", "values", "start"):
        write_model(".", f"NAME = '{name}'", f"lib/{name}.py")
    source = """
        sys.path.append("lib")
        import requests, values, start
        def predict(request): return " ".join([requests.NAME, values.NAME, start.NAME])
    """
    Path("bare").write_text(f'#!/bin/sh\necho a wrapper that prints\nexec "{sys.executable}" -S "$@"')
    Path("bare").chmod(0o755)
    with started(backend_for(source, python="./bare")) as model:
        assert fields(*ask(model, "a")) == {"reply": "requests values start"}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_that_a_model_starts_can_read_its_requests(method):
    source = """
        import multiprocessing

        def corner(request):
            return {"answer": request.image.getpixel((0, 0))}

        def predict(requests, method):
            with multiprocessing.get_context(method).Pool(2) as pool:
                return pool.map(corner, requests)
    """
    corners = [write_photo(name)[0, 0].tolist() for name in ("a.png", "b.png")]
    with started(backend_for(source, args={"method": method}, batch_size=2)) as model:
        replies = ask(model, request("a", "a.png"), request("b", "b.png"))
        assert [fields(reply)["answer"] for reply in replies] == corners
        with pytest.raises(InputUnavailable, match=r"absent\.png does not exist"):
            ask(model, request("c", "absent.png"))


@pytest.mark.models
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_loader_and_tensors_of_any_type(method):
    source = """
        import numpy as np
        import torch

        class Images(torch.utils.data.Dataset):
            def __init__(self, requests):
                self.requests = requests

            def __len__(self):
                return len(self.requests)

            def __getitem__(self, place):
                return torch.from_numpy(np.array(self.requests[place].image))

        def predict(requests, method):
            device = "cuda" if torch.cuda.is_available() else "cpu"
            loader = torch.utils.data.DataLoader(Images(requests), num_workers=1, multiprocessing_context=method)
            for (image,) in loader:
                yield {
                    "mask": (image.to(device)[..., 0] > 99).bfloat16().requires_grad_(),
                    "density": torch.full((2, 2), 0.25, dtype=torch.bfloat16),
                    "boxes": torch.tensor([[0.1, 0, 2, 2]], dtype=torch.float64),
                    "count": torch.tensor(3),
                }
    """
    pixels = write_photo()
    with started(backend_for(source, args={"method": method}, batch_size=2)) as model:
        answer = fields(ask(model, "a", "b")[1])
        with pytest.raises(InputUnavailable, match=r"^absent\.png does not exist"):
            ask(model, request("c", "absent.png"))
    assert (decoded(answer["mask"]) == (pixels[..., 0] > 99)).all()
    assert (answer["boxes"], answer["count"]) == ([[0.1, 0, 2, 2]], 3)
    assert np.load(io.BytesIO(media().read(answer["density"]))).sum() == 1


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import nowhere", r"lab_model\.py failed on import: ModuleNotFoundError: .* \(lab_model\.py, line 12\)$"),
        ("def predict(:", r"failed on import: SyntaxError: .*lab_model\.py, line 12\)$"),
        ("predict = 3", 'has no function or class "predict"'),
    ],
)
def test_a_model_that_cannot_be_loaded_says_why(source, said):
    with pytest.raises(InputError, match=said), started(backend_for(source)):
        pass
