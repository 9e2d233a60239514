"""JAX on the GPU against JAX on the CPU."""

# mypy: disable-error-code="import-not-found"
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from checks import Array, assert_close, random, run

GPUS, CPU = jax.devices("rocm"), jax.devices("cpu")[0]


def require_same_as_cpu(function: Callable[..., Array], *arguments: Array) -> None:
    on_gpu, on_cpu = (jax.jit(function)(*jax.device_put(arguments, device)) for device in (GPUS[0], CPU))
    for actual, expected in zip(jax.tree.leaves(on_gpu), jax.tree.leaves(on_cpu), strict=True):
        assert actual.devices() == {GPUS[0]}
        assert_close(actual, expected, 1e-3)


def normal(*shape: int) -> Array:
    return random.normal(size=shape).astype(np.float32)


def loss(weights: list[Array], inputs: Array, labels: Array) -> Array:
    scores = jax.nn.log_softmax(jnp.tanh(inputs @ weights[0]) @ weights[1])
    return -jnp.take_along_axis(scores, labels[:, None], 1).mean()


def train(weights: list[Array], inputs: Array, labels: Array) -> Array:
    def step(weights: list[Array], _: None) -> tuple[list[Array], Array]:
        value, gradients = jax.value_and_grad(loss)(weights, inputs, labels)
        return [weight - 0.5 * gradient for weight, gradient in zip(weights, gradients, strict=True)], value

    return jax.lax.scan(step, weights, length=3)


def training_steps() -> None:
    require_same_as_cpu(train, [normal(32, 48) / 6, normal(48, 10) / 7], normal(16, 32), np.arange(16) % 10)


def convolution() -> None:
    require_same_as_cpu(
        lambda images, filters: jax.lax.conv(images, filters, (1, 1), "SAME"),
        normal(1, 4, 8, 8),
        normal(4, 4, 3, 3),
    )


def sum_over_two_gpus() -> None:
    parts = normal(2, 256)
    sums = jax.pmap(lambda part: jax.lax.psum(part, "gpu"), "gpu", devices=GPUS[:2])(parts)
    assert sums.devices() == set(GPUS[:2])
    assert_close(sums, [parts.sum(0)] * 2)


run([training_steps, convolution, sum_over_two_gpus])
