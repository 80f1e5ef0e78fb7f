from typing import Any

import click

import optlab
from optlab_cli import options
from optlab_cli.output import Format, show


@click.command(epilog="Example: optlab vectors 'torch.optim.AdamW(params, lr=1e-3)' -o adamw.safetensors")
@click.argument("spec")
@click.option("-o", "--out", metavar="FILE", required=True, help="Where to write: .safetensors, .npz or .json.")
@click.option("--sparse", is_flag=True, help="Give gradients for some rows only, with repeats.")
@click.option("--count", type=options.WholeNumber(0), help="The updates already done.  [default: what tells most]")
@click.option("--seed", type=options.WholeNumber(0), default=0, help="Draws other inputs.")
@options.schedule_option
@options.steps_option
@options.dtype_options
@options.spec_options
@options.format_option
def command(spec: str, out: str, output: Format, **given: Any) -> None:
    """Write inputs and right answers that tell SPEC's update from its near twins.

    The keys are params/NAME, grads/NAME, state/SLOT/NAME and count, and the answers are under expected/.
    """
    result = optlab.vectors(spec, out, **given)
    arrays = {key: {"shape": array.shape, "dtype": array.dtype.name} for key, array in result.arrays.items()}
    rows = ([key, "x".join(map(str, array.shape)), array.dtype.name] for key, array in result.arrays.items())
    document = {"file": out, "count": result.arrays["count"], "arrays": arrays, "untested": result.untested}
    show(output, ["key", "shape", "dtype"], rows, lambda: document, result.notes)
