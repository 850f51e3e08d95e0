"""The import path at which plug-ins find what they need to define a dialect. Provisional."""

from groundscore.predictions.replies.geometry.dialects import DIALECTS, Dialect
from groundscore.predictions.replies.geometry.items import Item

__all__ = ["DIALECTS", "Dialect", "Item"]
