"""Find the best rate for three optimizers on a noisy quadratic, and draw the loss against it."""

import numpy as np

import optlab

trials = optlab.sweep(
    ["adam", "momentum", "rmsprop"],
    "noisy_quadratic(dim=20, batch=16)",
    grid={"lr": np.geomspace(1e-3, 10, 25)},
    schedule="cosine(warmup=0.05)",
    steps=300,
    seeds=3,
)
report = optlab.report(trials)
for entry in report.leaders:
    print(f"{entry['optimizer']:10} lr {entry['settings']['lr']:<8.3g} loss {entry['mean']:.4f} ± {entry['std']:.4f}")
report.picture.save("sweep_rate.png")
