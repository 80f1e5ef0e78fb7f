"""Small models on seeded Gaussian data. `seed` chooses the data; the run's seed chooses the minibatches."""

import numpy as np

from optlab.arrays import Array
from optlab.dialects.problems.options import Size, Start, finished, flattened, within_limit
from optlab.problems.embedding import Embedding
from optlab.problems.factorization import Factorization
from optlab.problems.linear import Linear
from optlab.problems.logistic import Logistic
from optlab.problems.mlp import Mlp, layers
from optlab.problems.problem import Problem
from optlab.specs.parameters import Count, NonNegative
from optlab.specs.registry import dialect


def _minibatch(batch: int | None, samples: int) -> int | None:
    return None if batch is None or batch >= samples else int(batch)


def _features_and_signal(samples: int, features: int, random: np.random.Generator) -> tuple[Array, Array]:
    within_limit("samples times features", samples * features)
    x = random.standard_normal((samples, features))
    return x, x @ random.standard_normal(features) / np.sqrt(features)


@dialect("problems.linear")
def linear(
    samples: Size = 506,
    features: Size = 13,
    batch: Size | None = None,
    seed: Count = 0,
    start: Start = None,
    noise: NonNegative = 0.0,
) -> Problem:
    """Least squares: the mean of (x.w - y)^2 / 2, from zero. Full batch unless `batch` is given."""
    samples, features, random = int(samples), int(features), np.random.default_rng(int(seed))
    x, signal = _features_and_signal(samples, features, random)
    rows = np.column_stack([x, signal + 0.5 * random.standard_normal(samples)])
    r = np.linalg.qr(rows, mode="r")
    problem = Linear(
        start={"w": np.zeros((features, 1))},
        minima=(flattened(np.linalg.solve(r[:features, :-1], r[:features, -1])),) if samples >= features else (),
        least=float(r[-1, -1] ** 2 / (2 * samples)) if samples > features else 0.0,
        samples=rows[..., None],
        batch=_minibatch(batch, samples),
        triangle=r[..., None],
    )
    return finished(problem, start, noise)


@dialect("problems.logistic")
def logistic(
    samples: Size = 256,
    features: Size = 32,
    batch: Size | None = None,
    seed: Count = 0,
    start: Start = None,
    noise: NonNegative = 0.0,
) -> Problem:
    """Logistic regression: the mean of log(1 + exp(-y x.w)), from zero. Full batch unless `batch` is given."""
    samples, features, random = int(samples), int(features), np.random.default_rng(int(seed))
    x, signal = _features_and_signal(samples, features, random)
    y = np.sign(signal + 0.5 * random.logistic(size=samples))
    problem = Logistic(
        start={"w": np.zeros((features, 1))}, samples=(x * y[:, None])[..., None], batch=_minibatch(batch, samples)
    )
    return finished(problem, start, noise)


@dialect("problems.embedding")
def embedding(
    rows: Size = 100, dim: Size = 4, batch: Size = 16, seed: Count = 0, start: Start = None, noise: NonNegative = 0.0
) -> Problem:
    """Two tables with sparse gradients, from zero. Row i is looked up in proportion to 1/i, so a batch has repeats."""
    rows, dim, batch = int(rows), int(dim), int(batch)
    within_limit("rows or batch times dim", max(rows, batch) * dim)
    users, items = np.random.default_rng(int(seed)).standard_normal((2, rows, dim, 1))
    popularity = 1 / np.arange(1.0, rows + 1)[:, None, None]
    problem = Embedding(
        start={"users": np.zeros_like(users), "items": np.zeros_like(items)},
        least=0.0,
        truth=(users, items),
        frequency=popularity / popularity.sum(),
        batch=batch,
    )
    return finished(problem, start, noise)


@dialect("problems.factorization")
def factorization(
    rows: Size = 12, columns: Size = 8, rank: Size = 3, seed: Count = 0, start: Start = None, noise: NonNegative = 0.0
) -> Problem:
    """|left @ right - target|^2 / 2 for a target of that rank, from small random matrices."""
    rows, columns, rank, random = int(rows), int(columns), int(rank), np.random.default_rng(int(seed))
    within_limit("rows times columns times rank", rows * columns * rank)
    target = random.standard_normal((rows, rank)) @ random.standard_normal((rank, columns)) / np.sqrt(rows * columns)
    small = {"left": random.normal(0, 0.1, (rows, rank, 1)), "right": random.normal(0, 0.1, (rank, columns, 1))}
    return finished(Factorization(start=small, least=0.0, target=target[..., None]), start, noise)


@dialect("problems.mlp")
def mlp(
    samples: Size = 64,
    features: Size = 8,
    hidden: Size = 16,
    outputs: Size = 4,
    batch: Size | None = None,
    bias: bool = False,
    seed: Count = 0,
    start: Start = None,
    noise: NonNegative = 0.0,
) -> Problem:
    """One tanh layer learns to copy another network of its shape: the mean of |output - y|^2 / 2.

    It has no biases unless asked, since Muon takes only matrices.
    """
    samples, features, hidden, outputs = int(samples), int(features), int(hidden), int(outputs)
    within_limit("samples times units", samples * (features + hidden + outputs))
    within_limit("the number of weights", hidden * (features + outputs))
    random = np.random.default_rng(int(seed))
    shapes = {"hidden.weight": (hidden, features), "output.weight": (outputs, hidden)}
    biases = {"hidden.bias": np.zeros((hidden, 1)), "output.bias": np.zeros((outputs, 1))} if bias else {}
    teacher, student = (
        {name: random.normal(0, shape[1] ** -0.5, (*shape, 1)) for name, shape in shapes.items()} for _ in range(2)
    )
    x = random.standard_normal((samples, features, 1))
    rows = np.concatenate([x, layers(x, list(teacher.values()))[1]], axis=1)
    problem = Mlp(start=student | biases, least=0.0, samples=rows, batch=_minibatch(batch, samples))
    return finished(problem, start, noise)
