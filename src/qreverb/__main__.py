"""``python -m qreverb`` is the ``qreverb`` command."""

from qreverb.cli import program

if __name__ == "__main__":
    program()
