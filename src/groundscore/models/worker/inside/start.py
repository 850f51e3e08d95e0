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

# Arrays and frames have one definition, here and in groundscore. Their files are loaded alone, as the rest needs other
# libraries. They join the package too, since pickle would else look for groundscore.
for _name in ("tensors", "frames"):
    _file = os.path.normpath(os.path.join(_FOLDER, "..", "..", "..", "core", _name + ".py"))
    _spec = importlib.util.spec_from_file_location(_PACKAGE + "." + _name, _file)
    assert _spec is not None and _spec.loader is not None
    sys.modules[_spec.name] = sys.modules["groundscore.core." + _name] = importlib.util.module_from_spec(_spec)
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
