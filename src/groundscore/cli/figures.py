"""Commands that draw figures: `plot` and `show`."""


def plot() -> None:
    """Draw a figure for a paper."""
    raise NotImplementedError


def show() -> None:
    """Draw samples: the image, the truth and each model side by side."""
    raise NotImplementedError
