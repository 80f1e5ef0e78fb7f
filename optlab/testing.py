"""For other projects' test suites."""

from typing import Any

from optlab.optimizers import Optimizer
from optlab.specs.sources import Spec
from optlab.verify.steps import Stepped, step
from optlab_schedules.errors import SpecError


def assert_step_matches(
    spec: Spec | Optimizer, params: Any = None, grads: Any = None, expect: Any = None, **options: Any
) -> Stepped:
    """Fail, naming the cause, unless `expect` is what `spec` makes of `params` and `grads`, within rounding.

    `params` are the values from before the update, so copy them if the kernel works in place. Arrays may be NumPy's,
    torch's, JAX's or CuPy's: alone, in a list, or by name. The options are those of `optlab.step`, such as `state`,
    `count` and `expect_state`. A verdict of `inconclusive` fails too, as such a test shows nothing.
    """
    __tracebackhide__ = True
    result = step(spec, params, grads, expect=expect, **options)
    if result.verdict is None:
        raise SpecError("there is nothing to verify. Give the kernel's results as expect= or expect_state=.")
    if result.verdict == "match":
        return result
    lines = [f"{result.verdict} ({result.cause.kind}): {result.cause.message}" if result.cause else result.verdict]
    if result.cause and result.cause.kind != "unexplained":
        lines += map(str, result.errors[:3])
    raise AssertionError("\n".join([*lines, *result.notes, *filter(None, [result.explanation])]))
