"""The pieces that every Metropolis block shares."""

import math
from collections.abc import Collection
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Bool, Float

from jaxcount.model.arrays import Array, Floats, Key, Mask
from jaxcount.model.special import materialised
from jaxcount.model.variates import uniform

Tree = TypeVar("Tree")
Vectors = Float[Array, "*units width"]
Matrices = Float[Array, "*units width width"]

# A steep gradient far in a tail would otherwise throw every proposal too far, and the block would stick.
_STEEPEST = 2.5
# A drift above 1 overshoots, so that successive draws are slightly opposed.
LONGEST_DRIFT, _LANGEVIN_ACCEPTANCE = 1.2, 0.65
_WALK_STEP, _WALK_ACCEPTANCE = 2.4, 0.44


class NoiseShape(NamedTuple):
    normal: tuple[int, ...]
    uniform: tuple[int, ...] = (0,)

    @classmethod
    def joined(cls, shapes: Collection["NoiseShape"]) -> "NoiseShape":
        return cls((sum(math.prod(own.normal) for own in shapes),), (sum(math.prod(own.uniform) for own in shapes),))


class Noise(NamedTuple):
    """The randomness of one block: for its proposal, and for its accept step."""

    normal: Floats
    log_uniform: Floats

    def split(self, shapes: Collection[NoiseShape]) -> list["Noise"]:
        """From their `joined` shape."""
        normals = jax.lax.split(self.normal, [math.prod(shape.normal) for shape in shapes])
        log_uniforms = jax.lax.split(self.log_uniform, [math.prod(shape.uniform) for shape in shapes])
        return [
            Noise(normal.reshape(shape.normal), log_uniform.reshape(shape.uniform))
            for shape, normal, log_uniform in zip(shapes, normals, log_uniforms, strict=True)
        ]


def draw_noise(key: Key, shapes: dict[str, NoiseShape], dtype: np.dtype) -> dict[str, Noise]:
    """Noise for all the blocks from one call of the generator, which is costly to call and to compile."""
    [normals], [uniforms] = NoiseShape.joined(shapes.values())
    # Symmetric about zero, and never at either end.
    centred = 2 * uniform(key, (normals + uniforms,), dtype) - 1 + jnp.finfo(dtype).eps
    normal = materialised(math.sqrt(2) * jax.lax.erf_inv(centred[:normals]))
    whole = Noise(normal, jnp.log(0.5 + 0.5 * centred[normals:]))
    return dict(zip(shapes, whole.split(shapes.values()), strict=True))


class Proposal(NamedTuple):
    """A step in whitened coordinates: drift × gradient + noise_scale × noise."""

    drift: Floats
    noise_scale: Floats

    def step(self, gradient: Vectors, normal: Vectors) -> Vectors:
        return self.drift * jnp.clip(gradient, -_STEEPEST, _STEEPEST) + self.noise_scale * normal

    def log_ratio(self, step: Vectors, normal: Vectors, new_gradient: Vectors) -> Vectors:
        """Per coordinate, the log density of the way back over that of the way there."""
        back = self.onward(step, new_gradient)
        return 0.5 * (normal * normal - back * back)

    def onward(self, step: Vectors, new_gradient: Vectors) -> Vectors:
        """Minus the noise that would step back. Taken as momentum, it is what the step's own noise has become."""
        return (step + self.drift * jnp.clip(new_gradient, -_STEEPEST, _STEEPEST)) / self.noise_scale


class Langevin(NamedTuple):
    """Steps with drift 1 − ρ and noise √(1 − ρ²): the Crank-Nicolson form, which a normal target always accepts."""

    first_step: float = 0.5
    acceptance: float = _LANGEVIN_ACCEPTANCE

    def proposal(self, step: Floats, widening: Floats | float = 1.0) -> Proposal:
        return Proposal(step, widening * (step * (2 - step)) ** 0.5)

    def adapted(self, step: Floats, accepted: Floats) -> Floats:
        return np.clip(step * np.exp(2 * (accepted - self.acceptance)), 1e-3, LONGEST_DRIFT)


class RandomWalk(NamedTuple):
    first_step: float = _WALK_STEP

    def proposal(self, step: Floats, widening: Floats | float = 1.0) -> Proposal:
        return Proposal(0 * step, step)

    def adapted(self, step: Floats, accepted: Floats) -> Floats:
        return step * np.exp(1.5 * (accepted - _WALK_ACCEPTANCE))


StepRule = Langevin | RandomWalk


def accepts(log_ratio: Float[Array, "*units"], noise: Noise) -> Bool[Array, "*units"]:
    """NaN rejects, and so does an infinite ratio, which only overflow gives."""
    return materialised((noise.log_uniform < log_ratio) & (log_ratio < jnp.inf))


def choose(accepted: Mask, new: Tree, old: Tree) -> Tree:
    return jax.tree.map(lambda after, before: jnp.where(accepted, after, before), new, old)


def among_free(matrix: Matrices, free: Bool[Array, "*units width"]) -> Matrices:
    """With the identity's rows and columns for the coordinates that are not free."""
    xp = matrix.__array_namespace__()
    return xp.where(free[..., :, None] & free[..., None, :], matrix, xp.eye(free.shape[-1], dtype=matrix.dtype))


def covariance_root(precision: Matrices, free: Bool[Array, "*units width"]) -> Matrices:
    """R with R Rᵀ the inverse of the precision among the free coordinates, and zero elsewhere. NumPy stays NumPy."""
    xp = precision.__array_namespace__()
    lower = xp.linalg.cholesky(among_free(precision, free))
    inverse: Array
    if xp is np:
        inverse = np.linalg.inv(lower)
    else:
        inverse = solve_triangular(
            lower, jnp.broadcast_to(jnp.eye(free.shape[-1], dtype=lower.dtype), lower.shape), lower=True
        )
    return xp.where(free[..., :, None] & free[..., None, :], inverse.mT, 0)


def learned_precision(
    precision: Matrices,
    gradient_by_step: Matrices,
    step_by_step: Matrices,
    free: Bool[Array, "*units width"],
    step: Float[Array, "*units"],
) -> np.ndarray:
    """Regress the changes in gradient on the steps that caused them. On the host.

    Unlike a covariance of draws or of gradients, this is nearly exact after a few steps, even while a chain drifts.
    """
    identity = np.eye(free.shape[-1])
    lower = np.linalg.cholesky(among_free(precision, free))
    anchor = 0.1 * np.minimum(step, 1)[..., None, None] * identity
    falls = np.linalg.solve(lower, gradient_by_step) @ lower + anchor
    change = np.linalg.solve(lower.mT @ step_by_step @ lower + anchor, falls.mT)
    values, vectors = np.linalg.eigh((change + change.mT) / 2)
    change = (vectors * np.clip(values, 0.25, 16)[..., None, :]) @ vectors.mT
    both_free = free[..., :, None] & free[..., None, :]
    return np.where(both_free, lower @ change @ lower.mT, precision * identity * ~free[..., :, None])


def unwhiten(root: Matrices, step: Vectors) -> Vectors:
    return (root * step[..., None, :]).sum(-1)


def whiten(root: Matrices, gradient: Vectors) -> Vectors:
    return (root * gradient[..., :, None]).sum(-2)
