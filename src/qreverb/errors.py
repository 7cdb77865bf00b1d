"""The errors and warnings that qreverb raises on purpose."""


class QreverbError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(QreverbError, ValueError):
    """An argument is not what it must be."""


class SizeError(InputError):
    """A job is past the size limit. Raised before its memory is taken."""


class MisfitError(InputError):
    """A run mostly does not fit the calibration that a model was trained on."""


class DivergenceError(QreverbError, ArithmeticError):
    """A simulation ran away."""


class NotFittedError(QreverbError, ValueError, AttributeError):
    """A model was used before ``fit``."""


class AccuracyWarning(UserWarning):
    """A setting that the user chose makes the result less accurate than the default."""


class SweepWarning(UserWarning):
    """A sweep could not use its checkpoint or its workers as the call suggests."""
