"""How work is handed to a cache. Only a sweep has one that keeps anything."""

import abc
from collections.abc import Callable
from typing import Any, Self

from numpy.typing import ArrayLike

from qreverb.core.checks import Array
from qreverb.core.reservoir import Reservoir


class Cache:
    """Does the work each time. ``sweeps.cache`` does it once for all the points of a sweep."""

    def call[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Return the result of a pure function. An array that it passes on must be adopted."""
        return function(*arguments)

    def run(self, reservoir: Reservoir, inputs: Any, state: Any) -> tuple[Array, Any]:
        """Return what ``reservoir.run`` does."""
        return reservoir.run(inputs, state)

    def adopt(self, array: Array) -> Array:
        """Return an equal array that no one else can change."""
        return array


NO_CACHE = Cache()


class CacheUser:
    """A model or a stream. A sweep gives its cache to each copy that it runs."""

    _cache = NO_CACHE

    def using(self, cache: Cache) -> Self:
        if cache is not self._cache:
            self._cache = cache
        return self


class Staged(Reservoir):
    """A reservoir that runs in parts, which others can have in common with it."""

    def run(self, inputs: ArrayLike, state: Any = None) -> tuple[Array, Any]:
        return self.run_with(NO_CACHE, inputs, state)

    @abc.abstractmethod
    def run_with(self, cache: Cache, inputs: ArrayLike, state: Any) -> tuple[Array, Any]:
        """Do what ``run`` does, and hand each part to the cache."""
