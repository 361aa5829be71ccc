"""The coordinate in which a group's dispersion moves.

It is linear for a dispersion that is clearly above zero, and falls like a normal tail towards zero. So a posterior
piled up against zero becomes nearly normal, where a logarithm would leave a long left tail.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxcount.model.arrays import Array, ByGroup, Floats
from jaxcount.model.parts import ModelData, Transform


class DispersionTransform(Transform):
    prefix = "raw_"

    def __init__(self, boundary_width: Callable[[ByGroup, ByGroup], ByGroup]) -> None:
        self.boundary_width = boundary_width

    def value_and_log_derivative(self, data: ModelData, coordinate: Floats) -> tuple[Floats, Floats]:
        """The dispersion, and the derivative of its logarithm in the coordinate."""
        hypotenuse = jnp.sqrt(coordinate**2 + 4)
        below = (hypotenuse - coordinate) / 2  # a smooth max(−coordinate, 0)
        bent = coordinate - below**2 / 2
        softplus = jnp.maximum(bent, 0) + jnp.log1p(jnp.exp(-jnp.abs(bent)))
        log_derivative = (1 + below**2 / hypotenuse) * jnp.exp(bent - softplus) / softplus
        linear = self.boundary_width(data.table.answered, data.table.positive) * softplus
        # Bending upwards shortens the long right tail of a rare group. A square suits the prior's own tail. Given
        # some answers a later and steeper bend does better, but without them it would be a cliff on which chains stick.
        informed = jnp.clip((data.table.positive - 3) / 8, 0, 1)
        gentle, steep = (1.25 - 0.5 * informed) * linear, 1.35 * informed * linear**3
        bend = 1 + gentle + steep
        return linear * bend, log_derivative * (1 + 2 * gentle + 4 * steep) / bend

    def value(self, data: ModelData, coordinate: Floats) -> Floats:
        return self.value_and_log_derivative(data, coordinate)[0]

    def derivative(self, data: ModelData, coordinate: Floats) -> Floats:
        dispersion, log_derivative = self.value_and_log_derivative(data, coordinate)
        return dispersion * log_derivative

    def coordinate(self, data: ModelData, value: Floats) -> Floats:
        def newton(_: Array, coordinate: Floats) -> Floats:
            reached, log_derivative = self.value_and_log_derivative(data, coordinate)
            return coordinate + jnp.log(value / reached) / log_derivative

        return jax.lax.fori_loop(0, 24, newton, jnp.full_like(value, -1))
