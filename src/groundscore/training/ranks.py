"""Talking to the other ranks of `torch.distributed`. A program that has ranks has imported torch, so we need not."""

import sys
from collections.abc import Iterator
from typing import Any, TypeVar

T = TypeVar("T")

# With NCCL, what all ranks send at once lies in a GPU's memory.
_BYTES_AT_ONCE = 2**21


class Ranks:
    def __init__(self, distributed: Any) -> None:
        self._distributed = distributed
        self.own: int = distributed.get_rank()

    @classmethod
    def running(cls) -> "Ranks | None":
        """None unless there are several."""
        distributed = sys.modules.get("torch.distributed")
        if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
            return None
        return cls(distributed) if distributed.get_world_size() > 1 else None

    def exchange(self, value: T) -> list[T]:
        """Every rank's value, in the order of ranks. It waits until all have called it."""
        values: list[Any] = [None] * self._distributed.get_world_size()
        self._distributed.all_gather_object(values, value)
        return values

    def stream(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        """Every rank's pieces, sent a few at a time. Each rank must read this to its end."""
        while True:
            some, size = [], 0
            for piece in pieces:
                some.append(piece)
                size += len(piece)
                if size >= _BYTES_AT_ONCE:
                    break
            received = self.exchange(some)
            if not any(received):
                return
            for of_one_rank in received:
                yield from of_one_rank
