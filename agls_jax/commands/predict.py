"""Labels new images or vectors with a finished run, says which to check, and estimates accuracy."""

import argparse
from pathlib import Path

from agls_jax.commands import model_inputs, next_steps
from agls_jax.commands.display import Display
from agls_jax.datasets import label_tables
from agls_jax.errors import InputError
from agls_jax.inference import prediction_files
from agls_jax.report import predict_summary
from agls_jax.runs import ownership
from agls_jax.wording import count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a finished run's folder")
    parser.add_argument("input", metavar="INPUT", type=Path, help=model_inputs.INPUTS)
    parser.add_argument(
        "--out",
        metavar="FILE",
        type=Path,
        required=True,
        help="a .csv with a row an example, or an .npz that 'agls audit' reads",
    )
    parser.add_argument(
        "--sort",
        action="store_true",
        help="put the rows to check first: unreadable, foreign, then the least confident",
    )
    model_inputs.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    workdir, source, out = (path.expanduser() for path in (args.run, args.input, args.out))
    is_table = out.suffix.lower() == ".csv"
    if not is_table and out.suffix.lower() != ".npz":
        raise InputError(f"--out must end in .csv or .npz, not {out.name}")
    ownership.protect([out], [workdir])
    if out.exists() and source.exists() and out.samefile(source):
        raise InputError(f"--out would overwrite the input {source}: choose another file")
    if is_table and label_tables.is_filled(out):
        raise InputError(f"{out} is a list that holds labels: choose another --out")
    if args.sort and not is_table:
        raise InputError("--sort is for a .csv: the rows of an .npz follow the input's")
    with Display() as display:
        stored, model, inputs, answers = model_inputs.predict(workdir, source, args, display)
    if is_table:
        prediction_files.write_table(out, answers, inputs, model.class_names, args.sort)
    else:
        prediction_files.write_arrays(out, answers, inputs, model.class_names)
    print(f"Wrote predictions for {count(len(inputs.split), inputs.split.noun)} to {out}.")
    print(*predict_summary.describe(stored, answers, inputs.split), sep="\n")
    if inputs.split.labels is None and len(inputs.split) > next_steps.CHECKS:
        print(next_steps.after_predicting(workdir, source, out, model_inputs.flags(args)))
    return 0
