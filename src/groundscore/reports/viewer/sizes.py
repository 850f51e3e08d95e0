"""How much of a sample is sent to the browser."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Sizes:
    side: int  # The longer side of photos, masks and density maps, in pixels.
    mask_characters: int  # Of all masks of one truth or prediction. Speckled masks are shrunk to fit.
    shapes: int  # Masks, boxes and points of one truth or prediction, each.
    characters: int  # Of a prompt or a reply.
    pictures: int  # Exemplars and further images, each.


# A report must stay small enough to mail.
IN_REPORT = Sizes(side=480, mask_characters=4000, shapes=150, characters=1000, pictures=3)
# A list of the explorer shows many samples at once, and each only in passing.
IN_LIST = Sizes(side=480, mask_characters=30_000, shapes=300, characters=300, pictures=0)
IN_FULL = Sizes(side=8192, mask_characters=1_000_000, shapes=5000, characters=200_000, pictures=32)


def clip(text: str, most: int = 120) -> str:
    return text if len(text) <= most else f"{text[:most]}… [{len(text) - most:,} more characters]"
