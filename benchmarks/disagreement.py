"""A pair's disagreement against its error, hard and soft, on each of some labelled sets.

Run `python -m benchmarks.disagreement RUN FILE.npz...` from the repository's root. The files are a
run's `predictions/test.npz`, or what `agls predict RUN` wrote of labelled images.
"""

import argparse

import numpy as np

from agls_jax.runs.folder import RunFolder
from agls_jax.tasks.studies import equality
from benchmarks.workload import table_head, table_row


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a finished run of two members, for its temperature")
    parser.add_argument("files", nargs="+")
    args = parser.parse_args(argv)
    temperature = RunFolder(args.run).read_summary()["temperature"]["value"]
    print(table_head("file", "kind", "disagreement", "error", "ratio", "its 95% interval"))
    for file in args.files:
        with np.load(file) as saved:
            logits, labels = saved.get("logits", ()), saved.get("labels", [-1])
        if len(logits) != 2 or np.min(labels) < 0:
            parser.error(f"{file} must hold two members' logits, and a label for every example")
        kinds = equality.by_example(logits, labels)
        scaled = equality.by_example(logits / temperature, labels)
        kinds["soft, with the temperature"] = scaled["soft"]
        for kind, (errors, disagreements) in kinds.items():
            ratio, interval = "-", "-"
            if (spread := equality.ratio_error(errors, disagreements)) is not None:
                value = errors.mean() / disagreements.mean()
                ratio = f"{value:.2f}"
                interval = f"{value - 1.96 * spread:.2f} to {value + 1.96 * spread:.2f}"
            means = f"{disagreements.mean():.4f}", f"{errors.mean():.4f}"
            print(table_row(file, kind, *means, ratio, interval))


if __name__ == "__main__":
    main()
