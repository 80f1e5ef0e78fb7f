"""The peer for sweeps: optax at its best. Reads cases as JSON, and prints the seconds that each takes.

float64, compiled beforehand, noise drawn ahead of the loop, and the best of vmap and pmap over all cores; on a GPU, of
several unrollings.
"""

import json
import os
import sys
import time
from functools import partial

import jax

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", len(os.sched_getaffinity(0)))

import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
import optax  # noqa: E402


def problem(name, size, steps):
    """The start, the loss, and the gradient's noise at each step."""
    random = np.random.default_rng(0)
    if name == "rosenbrock":
        return jnp.array([-1.5, 2.0]), lambda w: (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2, None
    if name == "noisy_quadratic":
        h = 1 / np.arange(1.0, size + 1)
        return (
            jnp.ones(size),
            lambda w: jnp.sum(h * w * w) / 2,
            jnp.asarray(np.sqrt(h) * random.standard_normal((steps, size))),
        )
    signed = jnp.asarray(random.standard_normal((256, size)))
    return jnp.zeros(size), lambda w: jnp.mean(jax.nn.softplus(-signed @ w)), None


def seconds(rule, name, size, trials, steps, platform="cpu"):
    jax.config.update("jax_default_device", (devices := jax.devices(platform))[0])
    start, loss, noise = problem(name, size, steps)

    def trial(lr, unroll=1):
        optimizer = getattr(optax, rule)(optax.cosine_decay_schedule(lr, steps))

        def step(carry, noise):
            w, state = carry
            g = jax.grad(loss)(w)
            updates, state = optimizer.update(g if noise is None else g + noise, state, w)
            return (optax.apply_updates(w, updates), state), None

        return loss(jax.lax.scan(step, (start, optimizer.init(start)), noise, length=steps, unroll=unroll)[0][0])

    rates, times = jnp.geomspace(1e-4, 1, trials), []
    ways = [(jax.jit(jax.vmap(trial)), rates)]
    if platform == "cpu":
        ways.append((jax.pmap(jax.vmap(trial), devices=devices), rates.reshape(len(devices), -1)))
    else:
        ways += [(jax.jit(jax.vmap(partial(trial, unroll=unroll))), rates) for unroll in (4, 10, 25)]
    for function, argument in ways:
        function(argument).block_until_ready()
        for _ in range(10):
            began = time.perf_counter()
            function(argument).block_until_ready()
            times.append(time.perf_counter() - began)
    return min(times)


print(json.dumps([seconds(*case) for case in json.loads(sys.argv[1])]))
