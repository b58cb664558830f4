"""The `curvlab` program, which `python -m curvlab` runs too."""

import sys

from . import _native


def main() -> None:
    """Runs the program on the process's arguments, and exits."""
    sys.exit(_native.run(["curvlab", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
