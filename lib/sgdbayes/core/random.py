"""Random draws for all chains, from the three generator methods that NumPy and CuPy share."""

from typing import Any

import numpy as np

from sgdbayes.core.eager import ArrayNamespace
from sgdbayes.core.namespace import Array


class ArrayRandom:
    """The `Random` of the array engine: one generator, and a row of each draw for each chain."""

    def __init__(self, xp: ArrayNamespace, chains: int, seed: int) -> None:
        self._module, self._dtype, self._chains = xp.module, xp.dtype, chains
        self._generator = xp.module.random.default_rng(seed)

    @property
    def state(self) -> Any:
        """CuPy offers no public way to read its generator, whose state is one array."""
        bits = self._generator.bit_generator
        return bits.state if self._module is np else bits._state

    def restore(self, state: Any) -> None:
        bits = self._generator.bit_generator
        if self._module is np:
            bits.state = state
        elif state.shape == bits._state.shape:
            bits._state = self._module.asarray(state)
        else:
            raise ValueError(
                "This run was made on another model of card, and continues only there."
            )

    def normal(self, size: int) -> Array:
        return self._generator.standard_normal(size=(self._chains, size), dtype=self._dtype)

    def uniform(self, size: int | None = None) -> Array:
        shape = self._chains if size is None else (self._chains, size)
        return self._generator.random(size=shape, dtype=self._dtype)

    def integers(self, n: int, size: int) -> Array:
        return self._generator.integers(0, n, size=(self._chains, size))

    def permutation(self, n: int) -> Array:
        return self._generator.random(size=(self._chains, n)).argsort(axis=1)

    def subset(self, n: int, size: int) -> Array:
        """Floyd's algorithm with its loop removed, at a cost that does not depend on `n`.

        Slot i picks an integer up to its own spare, n − size + i, and takes the spare instead if
        the pick is in use. That happens when an earlier slot made the same pick, or when the pick
        is the spare of an earlier slot which had to take it.
        """
        xp = self._module
        slots = xp.arange(size)
        spares = n - size + slots
        offsets = size * xp.arange(self._chains)[:, None]  # `take` indexes the flattened array
        uniforms = self._generator.random(size=(self._chains, size))
        picks = xp.minimum((uniforms * (spares + 1)).astype("int64"), spares)

        ranked = xp.sort(picks * size + slots, axis=1)  # equal picks meet, earliest slot first
        values = ranked // size
        in_use = xp.zeros(picks.size, dtype=bool)
        in_use[ranked[:, 1:] % size + offsets] = values[:, 1:] == values[:, :-1]
        in_use = in_use.reshape(picks.shape)

        owners = xp.where(picks >= n - size, picks - (n - size), slots) + offsets
        for _ in range((size - 1).bit_length()):  # each round looks twice as far back
            in_use, owners = in_use | in_use.take(owners), owners.take(owners)
        return xp.where(in_use, spares, picks)
