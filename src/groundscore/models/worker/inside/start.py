"""The worker's script: `python start.py serve ADDRESS`, or `python start.py locate MODULE`."""

import os
import sys

_FOLDER = os.path.dirname(os.path.realpath(__file__))
_PACKAGE = "groundscore_worker"
_OLDEST_PYTHON = (3, 8)

# The files beside this one must not be taken for a user's modules or the standard library's.
sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != _FOLDER]
if sys.version_info < _OLDEST_PYTHON:
    sys.exit("A model's environment needs Python 3.8 or later.")

import importlib.util  # noqa: E402

# They become a package instead. A process that the model spawns runs these lines too, and so can unpickle a request.
_spec = importlib.util.spec_from_file_location(_PACKAGE, os.path.join(_FOLDER, "__init__.py"))
assert _spec is not None
sys.modules[_PACKAGE] = importlib.util.module_from_spec(_spec)

# Arrays have one definition, here and in groundscore. Its file is loaded alone, as the rest needs other libraries.
_TENSORS = os.path.join(_FOLDER, "..", "..", "..", "core", "tensors.py")
_spec = importlib.util.spec_from_file_location("groundscore.core.tensors", os.path.normpath(_TENSORS))
assert _spec is not None and _spec.loader is not None
sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[_spec.name])

_imports = importlib.import_module(_PACKAGE + ".imports")

if __name__ != "__main__":
    _imports.follow_the_worker()
else:
    _, _job, _argument = sys.argv
    del sys.argv[1:]  # Research code often parses the command line when it is imported.
    if _job == "locate":
        _imports.print_location(_argument)
    else:
        importlib.import_module(_PACKAGE + ".serving").serve(_argument)
