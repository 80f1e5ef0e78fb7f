# optlab sweep examples/sweep.yaml --out results
optimizers:
  - adam
  - optax.lamb(lr)
problem: noisy_quadratic(dim=20, batch=16)
schedule: cosine(warmup=0.05)
steps: 300
grid:
  lr: geomspace(1e-3, 10, 13)
  b1: [0, 0.5, 0.9, 0.99]
seeds: 3
target: 0.05
