"""Where a command's processor time goes, with its threads run one after another. Usage: where.py ARGUMENTS..."""

import os
import sys
import time
from collections import Counter

from groundscore.core import threads

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # As `score` does, but NumPy is imported earlier here.
threads.CORES = 1
threads.in_order = lambda function, items, ahead=0: map(function, items)
threads.written_in_order = lambda write, items: list(map(write, items))
PARTS = {"core/compiling.py": "loading the kernels"}
spent, calls = Counter(), []


def _note(frame, event, _):
    code = frame.f_code
    if event == "call" and "/groundscore/" in code.co_filename:
        calls.append([frame, time.process_time(), 0.0])
    elif event == "return" and calls and calls[-1][0] is frame:
        _, began, inside = calls.pop()
        seconds, file = time.process_time() - began, code.co_filename.rpartition("/groundscore/")[2]
        spent["imports" if code.co_name == "<module>" else PARTS.get(file, file)] += seconds - inside
        if calls:
            calls[-1][2] += seconds


if __name__ == "__main__":
    sys.setprofile(_note)
    try:
        from groundscore.cli import main
        from groundscore.files.cells import mask_cells

        mask_cells.read_ahead_while_kernels_load = iter
        main()
    finally:
        sys.setprofile(None)
        for name, seconds in spent.most_common(15):
            print(f"{seconds:6.2f} s {seconds / spent.total():4.0%}  {name}", file=sys.stderr)
