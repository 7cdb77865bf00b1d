"""``python -m qreverb`` is the ``qreverb`` command."""

import sys

from qreverb.cli import main

if __name__ == "__main__":
    sys.exit(main())
