"""Run as a script, it fails unless each dependency is installed at exactly the lowest version that we declare.

An installer quietly takes a later version when a floor was withdrawn, or when another package needs more.
The arguments name the extras to check as well.
"""

import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

PYPROJECT = Path(__file__).parent.parent / "pyproject.toml"


def declared_floors(extras):
    project = tomllib.loads(PYPROJECT.read_text())["project"]
    lines = list(project["dependencies"])
    for extra in extras:
        lines += project["optional-dependencies"][extra]
    floors = {}
    for requirement in map(Requirement, lines):
        (floor,) = (bound.version for bound in requirement.specifier if bound.operator == ">=")
        floors[requirement.name] = Version(floor)
    return floors


def main(extras):
    floors = declared_floors(extras)
    wrong = [
        f"{name} is installed at {version(name)}, but its floor in pyproject.toml is {floor}."
        for name, floor in floors.items()
        if Version(version(name)) != floor
    ]
    if wrong:
        sys.exit("\n".join(wrong))
    print(f"All {len(floors)} dependencies are at their floors.")


if __name__ == "__main__":
    main(sys.argv[1:])
