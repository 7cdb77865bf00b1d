"""scikit-learn both ways: models as its estimators, and its estimators as readouts.

It is imported only inside calls that it makes itself, or that are given one of its objects.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from qreverb.core import Array, Description, InputError, Reservoir, checks, seeds
from qreverb.core.description import is_described, is_estimator, parameters
from qreverb.core.memoryless import Linear, Memoryless
from qreverb.errors import NotFittedError
from qreverb.learning.readouts import Design, LeastSquares, Readout, ValidatedRidge


class Estimator(Description):
    """What ``clone``, ``Pipeline`` and the searches ask of a model, from its description."""

    classifies: ClassVar[bool] = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the arguments and, if ``deep``, theirs too, as ``reservoir__reflectivity``.

        >>> qr.ReservoirComputer(qr.GaussianLoop(n_modes=3)).get_params()["reservoir__n_modes"]
        3
        """
        return _nested_parameters(self) if deep else parameters(self)

    def set_params(self, **changes: Any) -> Self:
        """Change arguments in place, which discards any training. A mistake changes nothing.

        >>> model = qr.ReservoirComputer(qr.GaussianLoop())
        >>> model.set_params(reservoir__n_modes=3).reservoir.n_modes
        3
        """
        readout = changes.get("readout", getattr(self, "readout", None))
        if _is_trainable(readout):
            from sklearn.base import clone

            # It knows names that its constructor does not, such as the steps of a pipeline.
            paths = [path for path in changes if path.startswith("readout__")]
            inner = {path.removeprefix("readout__"): changes.pop(path) for path in paths}
            if inner:
                changes["readout"] = clone(readout).set_params(**inner)
        vars(self).update(vars(self.replace(**changes)))
        vars(self).pop("fit_", None)
        return self

    def _not_fitted(self) -> NotFittedError:
        """Return our error, which is scikit-learn's too if a program could be catching that."""
        kind: type = NotFittedError
        if theirs := sys.modules.get("sklearn.exceptions"):
            as_ours = {"__reduce__": lambda error: (NotFittedError, error.args)}
            kind = type(kind.__name__, (kind, theirs.NotFittedError), as_ours)
        return kind(f"this {type(self).__name__} must be fitted first: call fit")

    def __sklearn_clone__(self) -> Self:
        return self.replace()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier" if self.classifies else "regressor",
            target_tags=TargetTags(required=True, multi_output=not self.classifies),
            classifier_tags=ClassifierTags() if self.classifies else None,
            regressor_tags=None if self.classifies else RegressorTags(),
            # Flat series work too, but to scikit-learn that tag means nothing else does.
            input_tags=InputTags(three_d_array=True),
        )


@dataclass(frozen=True, eq=False)
class Predictor(Memoryless):
    """A fitted estimator as a readout.

    Args:
        estimator: It.
        n_outputs: The number of targets, or of classes.
        classes: For a classifier, its label for each output.
        decides: Whether a classifier marks its choice with a 1, in place of giving its scores.
            The choice need not be the highest score, as when it has a threshold of its own.
    """

    estimator: Any
    n_outputs: int
    classes: tuple[Any, ...] = ()
    decides: bool = False

    # Building the estimator again from its arguments would lose its training.
    keeps_seeds: ClassVar[bool] = True

    def apply(self, inputs: ArrayLike) -> Array:
        features = checks.table("features", inputs).copy()  # An estimator may work in place.
        if not len(features):
            return np.empty((0, self.n_outputs))
        if not self.classes:
            outputs = self.estimator.predict(features)
            return checks.table("the readout's predictions", outputs)
        scores = None if self.decides else self._scores(features)
        if scores is None:
            chosen = np.reshape(self.estimator.predict(features), (-1, 1))
            scores = (chosen == np.array(self.classes)).astype(float)
        return scores

    def _scores(self, features: Array) -> Array | None:
        """Return probabilities or else margins, if the estimator has one for each class."""
        if hasattr(self.estimator, "predict_proba"):
            found, least = self.estimator.predict_proba(features), 0.0
        elif hasattr(self.estimator, "decision_function") and not _is_pairwise(self.estimator):
            found = self.estimator.decision_function(features)
            found = np.column_stack([-found, found]) / 2 if found.ndim == 1 else found
            least = found.min() - 1
        else:
            return None
        places = [self.classes.index(label) for label in self.estimator.classes_]
        if found.shape[1] != len(places):
            return None
        # A class that came only within the washout was never learned.
        scores = np.full((len(features), self.n_outputs), least, float)
        scores[:, places] = found
        return scores


@dataclass(frozen=True, eq=False)
class EstimatorReadout(Readout):
    """Trains a clone of a scikit-learn estimator.

    Args:
        estimator: It.
        seed: Fixes every ``random_state`` in it that is None.
        classes: The labels that the columns of the targets stand for. A classifier is trained on
            these, since its settings may name them.
    """

    estimator: Any
    seed: int = 0
    classes: tuple[Any, ...] = ()

    def learn(self, design: Design, targets: Array) -> tuple[Reservoir, None]:
        from sklearn.base import is_classifier
        from sklearn.multioutput import MultiOutputRegressor
        from sklearn.utils import get_tags

        estimator, features = self._seeded_clone(), design.features.copy()
        n_outputs = targets.shape[1]
        if is_classifier(estimator):
            labels = np.array(self.classes)
            if labels.dtype.kind == "f" and (labels % 1).any():
                labels = labels.astype(str)  # scikit-learn would take them for a regression
            estimator.fit(features, labels[targets.argmax(axis=1)])
            return Predictor(estimator, n_outputs, tuple(labels.tolist())), None
        if n_outputs > 1 and not get_tags(estimator).target_tags.multi_output:
            estimator = MultiOutputRegressor(estimator)
        estimator.fit(features, (targets if n_outputs > 1 else targets[:, 0]).copy())
        return _as_linear(Predictor(estimator, n_outputs), design.features), None

    def _seeded_clone(self) -> Any:
        from sklearn.base import clone

        estimator = clone(self.estimator)
        for place, part in enumerate(_parts(estimator)):
            if getattr(part, "random_state", 0) is None:
                part.random_state = seeds.derive(self.seed, place) % seeds.RANDOM_STATES
        return estimator


def check_readout(readout: Any, classifies: bool = False) -> Readout:
    """Return the readout to train with."""
    if readout is None or isinstance(readout, Readout):
        return readout or ValidatedRidge()
    if isinstance(readout, str) and readout == "least_squares":
        return LeastSquares()
    if not _is_trainable(readout):
        raise InputError(
            'readout must be LeastSquares() or "least_squares", Ridge(strength), ValidatedRidge() '
            f"or a scikit-learn estimator, got {readout!r}"
        )
    from sklearn.base import is_classifier

    if is_classifier(readout) and not classifies:
        raise InputError(f"{type(readout).__name__} predicts classes: give it to a Classifier")
    return EstimatorReadout(readout)


def _parts(thing: Any) -> Iterator[Any]:
    """Yield an estimator and all that its arguments hold, such as the candidates of a search."""
    yield thing
    inner = thing.get_params(deep=False) if _is_trainable(thing) else thing
    if isinstance(inner, dict | list | tuple):
        for part in inner.values() if isinstance(inner, dict) else inner:
            yield from _parts(part)


def _is_pairwise(estimator: Any) -> bool:
    """Tell whether margins are between pairs of classes, of which three classes have three."""
    shapes = (getattr(part, "decision_function_shape", "") for part in _parts(estimator))
    return len(estimator.classes_) > 2 and "ovo" in shapes


def _is_trainable(thing: Any) -> bool:
    return is_estimator(thing) and hasattr(thing, "fit")


def _as_linear(predictor: Predictor, features: Array) -> Reservoir:
    """Return a linear model as its weights, which are quick to apply and can be saved."""
    fitted, n_outputs = predictor.estimator, predictor.n_outputs
    if np.size(getattr(fitted, "coef_", ())) != features.shape[1] * n_outputs:
        return predictor
    weights = np.array(fitted.coef_, float).reshape(n_outputs, -1).T.copy()
    linear = Linear(weights, np.zeros(n_outputs) + getattr(fitted, "intercept_", 0))
    expected = predictor.apply(features)
    exact = np.abs(linear.apply(features) - expected).max() <= 1e-9 * np.abs(expected).max()
    return linear if exact else predictor


def _nested_parameters(thing: Any) -> dict[str, Any]:
    found = parameters(thing)
    for name, value in list(found.items()):
        if is_described(value):
            inner = value.get_params() if _is_trainable(value) else _nested_parameters(value)
            found |= {f"{name}__{path}": each for path, each in inner.items()}
    return found
