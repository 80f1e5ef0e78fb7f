"""Logs are made here from plain formulas, with each fault put in by hand."""

import numpy as np
import pytest

import optlab

SPEC = "transformers.get_cosine_schedule_with_warmup(optimizer, 100, 1000)"
STEPS = np.arange(10, 1001, 10)


def cosine(n, lr=1e-3, warmup=100, total=1000):
    n = np.maximum(n, 0)
    return lr * np.where(n < warmup, n / warmup, (1 + np.cos(np.pi * (n - warmup) / (total - warmup))) / 2)


def resumed(n, *starts):
    return n - np.array([0, *starts])[np.searchsorted(starts, n, side="right")]


def written(rates, form):
    return np.array([float(form.format(rate)) for rate in rates])


FAULTS = {
    "per-epoch": (lambda n: cosine(n // 125), "stepped_per_epoch", {"steps_per_epoch": 125}),
    "per-process": (lambda n: cosine(n * 4), "stepped_too_often", {"factor": 4}),
    "resumed": (lambda n: cosine(resumed(n, 433)), "restarted_on_resume", {"restart_at": 433}),
    "resumed-twice": (lambda n: cosine(resumed(n, 300, 750)), "restarted_on_resume", {"restart_at": 300}),
    "scaled": (lambda n: 8 * cosine(n), "scaled", {"factor": 8}),
    "slightly-scaled": (lambda n: 0.98 * cosine(n), "scaled", {"factor": 0.98}),
    "ahead": (lambda n: cosine(n + 37), "shifted", {}),
    "behind": (lambda n: cosine(n - 25), "shifted", {}),
    "another-length": (lambda n: cosine(n, total=1300), "unexplained", {}),
    "never-stepped": (lambda n: 0 * n + 1e-3, "unexplained", {}),
}


@pytest.mark.parametrize("form", ["{}", "{:.2e}"], ids=["exact", "rounded"])
@pytest.mark.parametrize("offset", [0, -1])
@pytest.mark.parametrize("name", FAULTS)
def test_cause_is_named(name, offset, form):
    fault, kind, details = FAULTS[name]
    result = optlab.match(SPEC, (STEPS, written(fault(STEPS + offset), form)), lr=1e-3)
    assert (result.verdict, result.cause.kind) == ("mismatch", kind)
    assert {key: result.cause.details[key] for key in details} == pytest.approx(details, rel=1e-3)


@pytest.mark.parametrize("name", ["per-epoch", "per-process", "resumed", "resumed-twice", "ahead"])
def test_cause_and_rate_are_found_together(name):
    fault, kind, _ = FAULTS[name]
    result = optlab.match(SPEC, (STEPS, fault(STEPS)))
    assert (result.cause.kind, result.lr) == (kind, pytest.approx(1e-3))


@pytest.mark.parametrize(
    ("fault", "details"),
    [
        pytest.param(lambda n: n // 31_250, {"steps_per_epoch": 31_250}, id="per-epoch"),
        pytest.param(lambda n: resumed(n, 654_321), {"restart_at": 654_321, "restarts": [654_321]}, id="resumed"),
        pytest.param(lambda n: n + 12_345, {"shift": 12_345}, id="shifted"),
    ],
)
def test_the_number_is_exact_in_a_long_run(fault, details):
    steps = np.arange(0, 10**6, 10)
    rates = cosine(fault(steps), warmup=20_000, total=2 * 10**6)
    assert optlab.match("cosine(lr=1e-3, warmup=20000, steps=2000000)", (steps, rates)).cause.details == details


def test_a_fresh_scheduler_on_a_restored_optimizer():
    n = np.arange(200)
    wave = (1 + np.cos(np.pi * resumed(n, 70) / 200)) / 2
    rates = 0.1 * wave * np.where(n < 70, 1, (1 + np.cos(np.pi * 70 / 200)) / 2)
    cause = optlab.match("torch.CosineAnnealingLR(optimizer, 200)", (n, rates), lr=0.1).cause
    assert (cause.kind, cause.details["restart_at"]) == ("restarted_on_resume", 70)


def test_a_log_that_begins_at_the_resume():
    cause = optlab.match(SPEC, (STEPS[40:], cosine(STEPS[40:] - 400)), lr=1e-3).cause
    assert (cause.kind, cause.details["restart_at"]) == ("restarted_on_resume", 400)


def test_a_restart_of_stairs_shows_only_at_the_next_drop():
    rates = 0.1 * 0.1 ** (resumed(STEPS, 200) // 300)
    assert optlab.match("torch.StepLR(optimizer, 300)", (STEPS, rates), lr=0.1).cause.kind == "restarted_on_resume"


def test_unexplained_says_what_the_run_followed():
    cause = optlab.match(SPEC, (STEPS, cosine(STEPS, total=1300)), lr=1e-3).cause
    assert cause.message.endswith("cosine(lr=0.001, warmup=100, steps=1300)")


def test_a_missed_drop_counts_however_low():
    rates = 0.1 * 0.1 ** np.minimum(STEPS // 200, 3)
    assert optlab.match("torch.StepLR(optimizer, 200)", (STEPS, rates), lr=0.1).verdict == "mismatch"


def test_a_short_number_is_not_a_rounded_one():
    assert optlab.match("constant(lr=5.4e-4)", (STEPS, 0 * STEPS + 5e-4)).cause.kind == "scaled"


def test_a_logged_nan_is_a_mismatch():
    assert optlab.match(SPEC, (STEPS, np.where(STEPS == 500, np.nan, cosine(STEPS))), lr=1e-3).verdict == "mismatch"


@pytest.mark.parametrize("offset", [0, -1, 1])
def test_an_offset_is_reported(offset):
    result = optlab.match(SPEC, (STEPS, cosine(STEPS + offset)), lr=1e-3)
    assert (result.verdict, result.offset, result.skipped) == ("match", offset, ())
    assert result.max_error < 1e-12


def test_a_flat_log_claims_no_offset():
    assert optlab.match("constant(lr=0.1)", (STEPS, 0 * STEPS + 0.1)).offset is None


@pytest.mark.parametrize(("form", "words"), [("{:.1e}", "2 significant digits"), ("{:.5f}", "5 decimal places")])
def test_rounding_is_reported(form, words):
    result = optlab.match(SPEC, (STEPS, written(cosine(STEPS), form)), lr=1e-3)
    assert result.verdict == "match"
    assert any(words in note for note in result.notes)


@pytest.mark.parametrize("lr", [1e-3, None], ids=["given", "from-the-log"])
@pytest.mark.parametrize(
    ("overflows", "seen"),
    [([305, 306, 702], (310, 710)), ([1, 2, 3, 4], (10,)), ([*range(1, 15), 555], (10, 20, 560))],
    ids=["now-and-then", "while-the-scale-settles", "both"],
)
def test_skipped_steps_are_reported(overflows, seen, lr):
    result = optlab.match(SPEC, (STEPS, cosine(STEPS - np.searchsorted(overflows, STEPS, side="right"))), lr=lr)
    assert (result.verdict, result.skipped, result.lr) == ("match", seen, 1e-3)


def test_a_rate_from_the_log_leaves_the_floor_where_it_is():
    rates = 1e-4 + (3e-3 - 1e-4) * (1 + np.cos(np.pi * STEPS / 1000)) / 2
    result = optlab.match("torch.CosineAnnealingLR(optimizer, 1000, eta_min=1e-4)", (STEPS, rates))
    assert (result.verdict, result.lr) == ("match", 3e-3)


def test_a_formula_in_lr_takes_it_from_the_log():
    result = optlab.match("lambda n: lr * min(n / 100, 1)", (STEPS, 3e-4 * np.minimum(STEPS / 100, 1)))
    assert (result.verdict, result.lr) == ("match", 3e-4)


@pytest.mark.parametrize(
    ("t_max", "tick", "kind"),
    [
        pytest.param(10, STEPS // 100, None, id="sized-and-stepped-by-epoch"),
        pytest.param(1000, STEPS // 100, "stepped_per_epoch", id="sized-in-updates"),
        pytest.param(1000, STEPS, None, id="sized-and-stepped-by-update"),
        pytest.param(10, STEPS, "stepped_too_often", id="sized-in-epochs"),
    ],
)
@pytest.mark.parametrize("epoch_column", [True, False])
def test_a_config_that_counts_epochs(tmp_path, t_max, tick, kind, epoch_column):
    config = {
        "trainer": {"max_epochs": 10},
        "optimizer": {"class_path": "torch.optim.SGD", "init_args": {"lr": 0.1}},
        "lr_scheduler": {"class_path": "CosineAnnealingLR", "init_args": {"T_max": t_max}},
    }
    rates = 0.05 * (1 + np.cos(np.pi * tick / t_max))
    header = "step,lr-SGD," + ("epoch" if epoch_column else "other")
    np.savetxt(
        log := tmp_path / "metrics.csv",
        np.c_[STEPS, rates, STEPS // 100][:-1],
        delimiter=",",
        header=header,
        comments="",
    )
    cause = optlab.match(config, log).cause
    assert (cause and cause.kind) == kind


@pytest.mark.parametrize("offset", [0, 1])
def test_the_row_at_a_checkpoint_was_logged_by_the_old_run(offset):
    steps = STEPS - offset
    cause = optlab.match(SPEC, (steps, cosine(np.where(STEPS > 700, STEPS - 700, STEPS))), lr=1e-3).cause
    assert (cause.kind, cause.details["restart_at"]) == ("restarted_on_resume", 700)


@pytest.mark.parametrize("offset", [0, -1, 1])
def test_an_unexplained_log_is_faulted_where_it_leaves_the_curve(offset):
    rates = np.where(STEPS == 500, 1e-5, cosine(STEPS + offset))
    assert optlab.match(SPEC, (STEPS, rates), lr=1e-3).cause.details == {"first_step": 500}
