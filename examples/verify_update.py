"""Verify a hand-written AdamW kernel, and see what optlab says once it has a bug."""

import numpy as np

import optlab
from optlab.testing import assert_step_matches

SPEC = "torch.optim.AdamW(params, lr=1e-3, weight_decay=0.1)"


def adamw(w, g, m, v, t, eps_in_root=False):
    m = m + 0.1 * (g - m)
    v = v + 0.001 * (g * g - v)
    v_hat = v / (1 - 0.999**t)
    divisor = np.sqrt(v_hat + 1e-8) if eps_in_root else np.sqrt(v_hat) + 1e-8
    return w - 1e-3 * (m / (1 - 0.9**t) / divisor + 0.1 * w), m, v


# Inputs on which every near twin of this rule gives another result.
arrays = optlab.vectors(SPEC, dtype="float32").arrays
w, g, m, v = (arrays[f"{key}/weight"] for key in ("params", "grads", "state/exp_avg", "state/exp_avg_sq"))
count = int(arrays["count"])
before = {"state": {"exp_avg": m, "exp_avg_sq": v}, "count": count}

after, new_m, new_v = adamw(w, g, m, v, count + 1)
result = assert_step_matches(SPEC, w, g, after, expect_state={"exp_avg": new_m, "exp_avg_sq": new_v}, **before)
print(f"The right kernel: {result.verdict}")

wrong, _, _ = adamw(w, g, m, v, count + 1, eps_in_root=True)
result = optlab.step(SPEC, w, g, expect=wrong, **before)
print(f"The wrong one is off by at most {np.abs(wrong - after).max():.1e}: {result.verdict}. {result.cause.message}")
