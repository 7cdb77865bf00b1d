"""scikit-learn both ways: models as its estimators, and its estimators as readouts.

It is imported only inside calls that it makes itself, or that are given one of its objects.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from qreverb import checks
from qreverb.checks import Array
from qreverb.description import Description, is_described, parameters
from qreverb.errors import InputError
from qreverb.models.readouts import Design, LeastSquares, Readout, ValidatedRidge
from qreverb.reservoirs.composites import Linear
from qreverb.reservoirs.protocol import Reservoir


class Estimator(Description):
    """What ``clone``, ``Pipeline`` and the searches ask of a model, from its description."""

    classifies: ClassVar[bool] = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the arguments and, if ``deep``, theirs too, as ``reservoir__reflectivity``."""
        return _nested_parameters(self) if deep else parameters(self)

    def set_params(self, **changes: Any) -> Self:
        """Change arguments in place, which discards any training. A mistake changes nothing."""
        readout = changes.get("readout", getattr(self, "readout", None))
        if _is_estimator(readout):
            from sklearn.base import clone

            # It knows names that its constructor does not, such as the steps of a pipeline.
            paths = [path for path in changes if path.startswith("readout__")]
            inner = {path.removeprefix("readout__"): changes.pop(path) for path in paths}
            if inner:
                changes["readout"] = clone(readout).set_params(**inner)
        vars(self).update(vars(self.replace(**changes)))
        vars(self).pop("fit_", None)
        return self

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
            input_tags=InputTags(one_d_array=True, three_d_array=True),
        )


@dataclass(frozen=True, eq=False)
class Predictor(Reservoir):
    """A fitted estimator as a readout. A classifier marks its choice of ``n_classes`` with a 1."""

    estimator: Any
    n_outputs: int
    classifies: bool

    # Building the estimator again from its arguments would lose its training.
    keeps_seeds: ClassVar[bool] = True

    def run(self, inputs: ArrayLike, state: None = None) -> tuple[Array, None]:
        features = checks.table("features", inputs)
        if not len(features):
            return np.empty((0, self.n_outputs)), None
        if self.classifies and hasattr(self.estimator, "predict_proba"):
            scores = np.zeros((len(features), self.n_outputs))
            scores[:, self.estimator.classes_] = self.estimator.predict_proba(features)
            return scores, None
        outputs = self.estimator.predict(features)
        if self.classifies:
            return np.eye(self.n_outputs)[outputs], None
        return checks.table("the readout's predictions", outputs), None


@dataclass(frozen=True, eq=False)
class EstimatorReadout(Readout):
    """Trains a clone of a scikit-learn estimator."""

    estimator: Any

    def learn(self, design: Design, targets: Array) -> tuple[Reservoir, None]:
        from sklearn.base import clone, is_classifier
        from sklearn.multioutput import MultiOutputRegressor
        from sklearn.utils import get_tags

        estimator, features = clone(self.estimator), design.features
        n_outputs = targets.shape[1]
        if is_classifier(estimator):
            fitted = estimator.fit(features, targets.argmax(axis=1))
            return Predictor(fitted, n_outputs, classifies=True), None
        if n_outputs > 1 and not get_tags(estimator).target_tags.multi_output:
            estimator = MultiOutputRegressor(estimator)
        estimator.fit(features, targets if n_outputs > 1 else targets[:, 0])
        return _as_linear(Predictor(estimator, n_outputs, classifies=False), features), None


def check_readout(readout: Any, classifies: bool = False) -> Readout:
    """Return the readout to train with."""
    if readout is None or isinstance(readout, Readout):
        return readout or ValidatedRidge()
    if isinstance(readout, str) and readout == "least_squares":
        return LeastSquares()
    if not _is_estimator(readout):
        raise InputError(
            'readout must be LeastSquares() or "least_squares", Ridge(strength), ValidatedRidge() '
            f"or a scikit-learn estimator, got {readout!r}"
        )
    from sklearn.base import is_classifier

    if is_classifier(readout) and not classifies:
        raise InputError(f"{type(readout).__name__} predicts classes: give it to a Classifier")
    return EstimatorReadout(readout)


def _is_estimator(thing: Any) -> bool:
    return is_described(thing) and hasattr(thing, "fit") and hasattr(thing, "get_params")


def _as_linear(predictor: Predictor, features: Array) -> Reservoir:
    """Return a linear model as its weights, which are quick to apply and can be saved."""
    fitted, n_outputs = predictor.estimator, predictor.n_outputs
    if np.size(getattr(fitted, "coef_", ())) != features.shape[1] * n_outputs:
        return predictor
    weights = np.array(fitted.coef_, float).reshape(n_outputs, -1).T.copy()
    linear = Linear(weights, np.zeros(n_outputs) + getattr(fitted, "intercept_", 0))
    expected = predictor.run(features)[0]
    exact = np.abs(linear.run(features)[0] - expected).max() <= 1e-9 * np.abs(expected).max()
    return linear if exact else predictor


def _nested_parameters(thing: Any) -> dict[str, Any]:
    found = parameters(thing)
    for name, value in list(found.items()):
        if is_described(value):
            inner = value.get_params() if _is_estimator(value) else _nested_parameters(value)
            found |= {f"{name}__{path}": each for path, each in inner.items()}
    return found
