from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import click
import numpy as np

import optlab
from optlab.text import printable
from optlab.verify.cases import PARAMETER, Track
from optlab.verify.steps import Stepped
from optlab_cli import options
from optlab_cli.output import Format, progress_bar, show, show_notes

MAX_PRINTED = 1_000_000
"""With a verdict, results of more elements than this are neither worked out whole nor printed."""
_ROWS_PER_TENSOR, _TENSORS = 12, 40


@click.command(
    epilog="Example: optlab step 'torch.optim.Adam(params, lr=0.1, eps=1e-5)' --params 1 --grads 1e-4 --expect 0.975975"
)
@click.argument("spec")
@click.option("--params", metavar="ARRAYS", help="The parameters before the update.")
@click.option("--grads", metavar="ARRAYS", multiple=True, help="Their gradients. Given again, the next update's.")
@click.option("--indices", metavar="ARRAYS", multiple=True, help="The rows that each --grads is for, if it is sparse.")
@click.option("--repeat", type=options.COUNT, default=1, help="Apply the sequence of --grads so many times.")
@click.option("--state", metavar="ARRAYS", help="The slots before the update, as SLOT/NAME or SLOT.")
@click.option("--count", type=options.WholeNumber(0), help="The number of updates already done.")
@click.option("--from", "from_", metavar="FILE", help="Take the inputs from a file that --save or `vectors` wrote.")
@click.option("--save", metavar="FILE", help="Write the result, for the next step: .safetensors, .npz or .json.")
@click.option("--expect", metavar="ARRAYS", help="Your kernel's parameters after the update, to be verified.")
@click.option("--expect-state", metavar="ARRAYS", help="Likewise its slots.")
@click.option("--explain", is_flag=True, help="Print the last update as a worked sum.")
@options.schedule_option
@options.steps_option
@options.dtype_options
@options.device_option
@options.spec_options
@options.format_option
@click.pass_context
def command(ctx: click.Context, /, spec: str, grads: Any, indices: Any, output: Format, **given: Any) -> None:
    """Apply SPEC's update to some arrays, and verify your own.

    ARRAYS are numbers with commas between, JSON, or a .npy, .npz, .safetensors or .json file.
    The exit status is 1 if the verdict is mismatch or inconclusive.
    """
    with progress_bar() as progress:
        result = optlab.step(spec, grads=grads or None, indices=indices or None, progress=progress, **given)
        whole = result.verdict is None or result.case.size <= MAX_PRINTED
        shown = result.listed if output == "table" else result
        slots = list(shown.state) if whole else []
    notes = [*result.notes, *["the results are too many to print; --save writes them"] * (not whole)]
    verified = any(PARAMETER in track.expected for track in result.case.tracks)
    header = ["tensor", "index", "before", "gradient", "change", "after", *["expected"] * verified, *slots]
    if whole or output == "json":
        if shown is not result:
            notes.append("the table leaves out rows that no gradient lists, which stay as they are")
        if output == "table" and any(t.w.size > _ROWS_PER_TENSOR for t in shown.case.tracks):
            notes.append(f"the table has the first {_ROWS_PER_TENSOR} elements of a tensor; --format csv has all")
        if output == "table" and len(result.case.tracks) > _TENSORS:
            notes.append(f"the table has the first {_TENSORS} tensors; --format csv has all")
        show(output, header, _rows(shown, verified, output == "table"), lambda: _document(result, whole), notes)
    else:
        show_notes(notes)
    if output != "json" and (lines := list(_findings(result))):
        click.echo("\n".join(map(printable, lines[not whole :])), err=output == "csv")
    ctx.exit(int(result.verdict not in (None, "match")))


def _rows(result: Stepped, verified: bool, briefly: bool) -> Iterator[list[Any]]:
    for track in result.case.tracks[: _TENSORS if briefly else None]:
        length = min(track.w.size, _ROWS_PER_TENSOR) if briefly else track.w.size
        with np.errstate(all="ignore"):
            before = track.w.flat[:length].astype(track.dtype).astype(float)
            after = result.params[track.name].flat[:length].astype(float)
            arrays = [before, _last_gradient(track, length), after - before, after]
        arrays += [track.expected.get(PARAMETER)] * verified
        slots = (slot.get(track.name) for slot in result.state.values())
        arrays += [
            a if a is None or a.shape == track.w.shape else np.full(length, a) if not a.ndim else None for a in slots
        ]
        columns = [[None] * length if a is None else a.flat[:length].astype(float).tolist() for a in arrays]
        places = track.positions(np.arange(length))
        indices = np.transpose(np.unravel_index(places, track.shape)).tolist() if track.shape and length else [[]]
        for index, *values in zip(indices, *columns, strict=False):
            yield [track.name, ",".join(map(str, index)), *values]


def _last_gradient(track: Track, length: int) -> Any:
    g = track.grads[-1]
    if not isinstance(g, optlab.SparseGrad):
        return g
    dense = np.zeros((-(-length // max(track.row_size, 1)), *track.w.shape[1:]))
    shown = g.indices < len(dense)
    np.add.at(dense, g.indices[shown], g.values[shown].astype(float))
    return dense


def _findings(result: Stepped) -> Iterator[str]:
    if result.explanation:
        yield from ["", *result.explanation.split("\n")]
    if result.verdict:
        yield from ["", f"verdict: {result.verdict}"]
    if result.cause:
        yield f"cause ({result.cause.kind}): {result.cause.message}"
    if result.untested:
        yield f"untested: {', '.join(result.untested)}"


def _document(result: Stepped, whole: bool) -> dict[str, Any]:
    errors = [
        {key: value for key, value in vars(each).items() if key != "positions"} | {"worst": asdict(each.worst)}
        for each in result.errors
    ]
    return {
        "params": result.params if whole else None,
        "state": result.state if whole else None,
        "count": result.count,
        "verdict": result.verdict,
        "cause": result.cause and asdict(result.cause),
        "untested": result.untested,
        "errors": errors,
        "rounding": result.rounding and {k: v for k, v in vars(result.rounding).items() if k != "notes"},
        "explanation": result.explanation,
    }
