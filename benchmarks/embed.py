"""Times a frozen backbone on a CPU, beside PyTorch at its best on the same cores.

Run `python -m benchmarks.embed` from the repository's root, on an otherwise idle machine. Both
sides enlarge and normalise the same random images, and work in float32.
"""

import argparse
import importlib.util
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agls_jax.runtime.machine import cores, peak_resident_bytes
from benchmarks.processes import in_step, side_by_side
from benchmarks.workload import positive, table_head, table_row

_COLUMNS = ("set-up", "images/s", "ours over it", "start, s", "peak memory, GB")


class Throughput(NamedTuple):
    """`start_seconds` covers reading the weights and compiling, but no import."""

    images_per_second: float
    start_seconds: float
    peak_bytes: int


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--backbone", default="facebook/dinov2-small", help="as model.backbone")
    add("--side", type=positive, default=224, help="as data.image_size")
    add("--size", type=positive, default=32, help="the images' height and width before that")
    add("--images", type=positive, default=32, help="for each core, in a pass")
    add("--repeats", type=positive, default=3, help="timed passes, of which the median counts")
    add("--batch", nargs="+", type=positive, default=[2, 4, 8, 16], help="PyTorch's")
    add("--cpu-time", action="store_true", help="time by CPU seconds, on one core that is shared")
    return parser.parse_args(argv)


def ours(args: Any, command: bool) -> Throughput:
    """With JAX and the allocator as the command sets them up, or as the Python API finds them."""
    import jax

    from agls_jax.inference.embedding import embed
    from agls_jax.networks import backbones
    from agls_jax.runtime.allocator import keep_freed_memory

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", cores() if command else 1)
    jax.config.update("jax_enable_compilation_cache", False)
    if command:
        keep_freed_memory()

    def start() -> Callable[[np.ndarray], object]:
        backbone = backbones.load(args.backbone)
        return lambda images: list(embed(backbone, images, args.side))

    return _time(args, start, cores())


def pytorch(args: Any, batch: int, threads: int) -> Throughput:
    import torch

    from agls_jax.runtime.allocator import keep_freed_memory
    from benchmarks import torch_backbones

    keep_freed_memory()
    torch.set_num_threads(threads)

    def start() -> Callable[[np.ndarray], object]:
        network = torch_backbones.load(args.weights, args.side)
        return lambda images: [
            network(torch_backbones.prepare(images[at : at + batch], args.side))
            for at in range(0, len(images), batch)
        ]

    return _time(args, start, threads)


def _time(
    args: Any, start: Callable[[], Callable[[np.ndarray], object]], threads: int
) -> Throughput:
    clock = time.process_time if args.cpu_time else time.perf_counter
    shape = (threads * args.images, args.size, args.size, 3)
    images, times = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), [clock()]
    with in_step() as wait:
        embed = start()
        for _ in range(1 + args.repeats):
            embed(images)
            wait()
            times.append(clock())
    first, *others = np.diff(times)
    seconds = statistics.median(others)
    return Throughput(len(images) / seconds, max(first - seconds, 0), peak_resident_bytes())


def _total(processes: int, function: Callable[..., Throughput], *args: Any) -> Throughput:
    """Adds up the work of this many fresh processes."""
    rates, starts, peaks = zip(*side_by_side(function, [args] * processes), strict=True)
    return Throughput(sum(rates), max(starts), sum(peaks))


def _locate(backbone: str) -> str:
    """Downloads the files, if need be, before anything is timed."""
    from agls_jax.networks import backbones, weight_files

    return str(weight_files.locate("model.backbone", backbones.load(backbone).name).path)


def main(argv: list[str] | None = None) -> None:
    args = _parse(argv)
    (args.weights,) = side_by_side(_locate, [(args.backbone,)])
    print(f"{args.backbone} at {args.side} pixels, from {args.size}; cores: {cores()}\n")
    print(table_head(*_COLUMNS))

    def row(name: str, result: Throughput) -> float:
        rate, start, peak = result
        ratio = command.images_per_second / rate
        cells = f"{rate:.2f}", f"{ratio:.2f}", f"{start:.1f}", f"{peak / 1e9:.2f}"
        print(table_row(name, *cells), flush=True)
        return rate

    command = _total(1, ours, args, True)
    rate = row("ours, the command", command)
    row("ours, the Python API", _total(1, ours, args, False))
    if not importlib.util.find_spec("torch"):
        print("\nPyTorch is left out: it is not installed")
        return
    best = max(
        row(
            f"torch, {f'{processes} processes' if processes > 1 else 'threads'}, batch {batch}",
            _total(processes, pytorch, args, batch, cores() // processes),
        )
        for processes in sorted({1, cores()})
        for batch in args.batch
    )
    print(f"\nOurs {rate:.2f} images/s, PyTorch's best {best:.2f}: a ratio of {rate / best:.2f}")


if __name__ == "__main__":
    main()
