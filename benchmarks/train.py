"""Times an ensemble's training step, beside stock vmap and PyTorch on the same devices.

Run `python -m benchmarks.train` from the repository's root, on an otherwise idle machine.
"""

import argparse
import importlib.util
import itertools
from collections.abc import Iterator
from typing import Any

from agls_jax.runtime.machine import cores
from benchmarks.processes import apart
from benchmarks.workload import Result, Workload, positive, table_head, table_row

# Steps in an epoch, which then takes about a second on a CPU core.
_CPU_STEPS = {"resnet18": 6, "resnet18_cifar": 2, "vgg16_bn": 2, "wrn22_2": 2, "convnet": 40}
_ACCELERATOR_STEPS = 100
_COLUMNS = (
    "network",
    "members",
    "batch",
    "set-up",
    "step, ms",
    "time over ours",
    "share of matmul rate",
    "compile, s",
    "evaluation, images/s",
    "peak memory, GB",
)


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, networks = parser.add_argument, ["resnet18", "vgg16_bn", "wrn22_2", "convnet"]
    add("--networks", nargs="+", choices=list(_CPU_STEPS), default=networks)
    add("--members", nargs="+", type=positive, default=[2])
    add("--batch", nargs="+", type=positive, default=[64])
    add("--size", type=positive, default=32, help="the images' height and width")
    add("--dtype", choices=["float32", "bfloat16"], default="float32")
    add("--steps", type=positive, help="steps in an epoch")
    add("--repeats", type=positive, default=3, help="timed epochs, of which the median counts")
    add("--lowerings", nargs="+", default=[], help="also time our loop with these")
    add(
        "--rivals",
        nargs="*",
        choices=["vmap", "torch", "torch.compile"],
        default=["vmap", "torch"],
        help="(default: vmap torch)",
    )
    return parser.parse_args(argv)


def _results(work: Workload, platform: str, args: Any) -> Iterator[tuple[str, Result]]:
    yield "ours", apart("jax_side", "ours", work, None)
    for lowering in args.lowerings:
        yield f"ours, {lowering}", apart("jax_side", "ours", work, lowering)
    if "vmap" in args.rivals:
        yield "stock vmap", apart("jax_side", "stock_vmap", work)
    counts = {1, min(work.members, cores())} if platform == "cpu" else {1}
    for rival, processes in itertools.product(args.rivals, sorted(counts)):
        if rival.startswith("torch"):
            result = apart("torch_side", "measure", work, platform, processes, rival != "torch")
            yield f"{rival}, {f'{processes} processes' if processes > 1 else 'threads'}", result


def main(argv: list[str] | None = None) -> None:
    args = _parse(argv)
    platform, machine, rate = apart("jax_side", "describe_machine", args.dtype)
    print(f"{machine}; matrix products run at {rate / 1e9:,.0f} GFLOP/s")
    print(f"{args.size}x{args.size} RGB images, {args.dtype}, with augmentation")
    with_torch = [rival for rival in args.rivals if rival.startswith("torch")]
    if with_torch and not (
        importlib.util.find_spec("torch") and apart("torch_side", "can_use", platform)
    ):
        print(f"PyTorch is left out: it is not installed, or cannot use the {platform}")
        args.rivals = [rival for rival in args.rivals if rival not in with_torch]

    print()
    print(table_head(*_COLUMNS))
    for case in itertools.product(args.networks, args.members, args.batch):
        steps = args.steps or (_CPU_STEPS[case[0]] if platform == "cpu" else _ACCELERATOR_STEPS)
        work = Workload(*case, args.size, args.dtype, steps, args.repeats)
        flops, ours = apart("jax_side", "step_flops", work), None
        for name, result in _results(work, platform, args):
            ours = ours or result
            row = table_row(
                *case,
                name,
                f"{1000 * result.step_seconds:,.1f}",
                f"{result.step_seconds / ours.step_seconds:.2f}",
                f"{flops / result.step_seconds / rate:.2f}",
                f"{result.compile_seconds:.0f}",
                f"{result.images_per_second:,.0f}" if result.images_per_second else "",
                f"{result.peak_bytes / 1e9:.2f}" if result.peak_bytes else "",
            )
            print(row, flush=True)


if __name__ == "__main__":
    main()
