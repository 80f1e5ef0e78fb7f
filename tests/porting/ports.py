"""Specs, each with the frameworks that have an exact form of it. The opt-in suite runs those forms for real."""

ALL = ("torch", "optax", "keras", "paddle", "transformers", "garden", "optlab")
LAMBDAS = ("torch", "optax", "paddle", "transformers", "optlab")
STEPS = 60


def but(*lacking):
    return tuple(target for target in ALL if target not in lacking)


SCHEDULES = {
    "constant(lr=0.1)": ALL,
    "constant(lr=0.1, warmup=7)": ALL,
    "cosine(lr=0.1, warmup=7, end=0.01)": ALL,
    "cosine(lr=0.1, warmup=7)": ALL,
    "optax.warmup_cosine_decay_schedule(0.02, 0.1, 7, 40, 0.01)": ALL,
    "lambda n: 0.05 * (1 + math.cos(math.pi * n / 60))": ALL,
    "linear(lr=0.1, warmup=7)": but("keras"),
    "polynomial(lr=0.1, warmup=7, end=0.01, power=1.5)": but("keras"),
    "keras.PolynomialDecay(0.1, 40)": ALL,
    "keras.PiecewiseConstantDecay([10, 30], [0.1, 0.01, 0.005])": ALL,
    "torch.MultiStepLR(optimizer, [10, 30], 0.5)": ALL,
    "paddle.StepDecay(0.1, 12, 0.5)": ALL,
    "step(lr=0.1, warmup=5, milestones=[20, 40])": but("keras"),
    "keras.ExponentialDecay(0.1, 10, 0.5)": ALL,
    "optax.warmup_exponential_decay_schedule(0.01, 0.1, 7, 10, 0.5)": but("keras"),
    "keras.CosineDecayRestarts(0.1, 8, alpha=0.1)": but("garden"),
    "keras.CosineDecayRestarts(0.1, 20, t_mul=0.83, m_mul=0.5)": but("garden"),
    "restarts(lr=0.1, warmup=4, period=14)": LAMBDAS,
    "keras.InverseTimeDecay(0.1, 10, 0.5)": but("garden"),
    "paddle.NoamDecay(64, 9)": but("keras"),
    "wsd(lr=0.1, warmup=7, decay=20)": LAMBDAS,
    "torch.OneCycleLR(optimizer, 0.1, 60, cycle_momentum=False)": LAMBDAS,
    "paddle.CyclicLR(0.01, 0.1, 7, mode='triangular2')": LAMBDAS,
    "garden.linear_warmup(garden.cosine(0.1, 60), 15)": but("keras"),
    "torch.MultiplicativeLR(optimizer, lambda n: 1 - 0.5 / (n + 1))": LAMBDAS,
}
OPTIMIZERS = {
    "torch.AdamW(params, lr=0.1, betas=(0.8, 0.95))": ("torch", "optax", "paddle", "optlab"),
    "optax.adamw(0.1, eps=1e-3)": ("torch", "paddle", "optlab"),
    "torch.Adam(params, lr=0.1, weight_decay=0.3)": ("optax", "paddle", "optlab"),
    "paddle.Adam(0.1, amsgrad=True, beta2=0.5)": ("torch", "optlab"),
    "keras.AdamW(0.1, epsilon=1e-3, global_clipnorm=0.5)": ("keras", "garden"),
    "tfa.optimizers.AdamW(0.01, 0.1)": ("keras", "garden"),
    "keras.SGD(0.1, momentum=0.8, nesterov=True)": but("transformers"),
    "keras.SGD(0.1, weight_decay=0.3)": ("torch", "optax", "paddle", "optlab"),
    "keras.SGD(keras.CosineDecay(0.1, 8), momentum=0.8)": ("optax", "keras", "garden"),
    "keras.SGD(0.1, momentum=0.8, weight_decay=0.3)": ("optax",),
    "torch.SGD(params, lr=0.1, momentum=0.8, maximize=True)": ("optax", "optlab"),
    "optax.chain(optax.clip(0.5), optax.sgd(0.1, 0.9))": ("keras", "paddle", "garden", "optlab"),
    "optax.chain(optax.clip_by_global_norm(0.5), optax.adam(0.1))": ("paddle",),
    "torch.RMSprop(params, eps=1e-3, momentum=0.5, centered=True)": ("optax", "optlab"),
    "torch.RMSprop(params, eps=1e-3)": ("optax", "garden"),
    "keras.RMSprop(0.1, momentum=0.5)": ("optax", "paddle", "garden"),
    "torch.Adagrad(params, lr=0.1)": ("paddle", "garden"),
    "keras.Adagrad(0.1)": ("optax",),
    "torch.Adadelta(params)": ("optax", "keras", "paddle"),
    "torch.Adamax(params)": ("optax", "optlab"),
    "keras.Nadam(0.1)": ("torch", "optlab"),
    "optax.lion(0.1)": ("keras", "optlab"),
    "optax.lamb(0.1, weight_decay=0.1)": ("paddle", "garden", "optlab"),
    "keras.SGD(0.1, gradient_accumulation_steps=2)": ("optax",),
}


def pairs(table):
    return [(spec, target) for spec, targets in table.items() for target in targets]
