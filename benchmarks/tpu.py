"""Compiles the step and the evaluation for a TPU v5e with none present, and prints estimates.

These are the compiler's estimates, not timings, and they count a loop's body once. It needs the
libtpu that `jax[tpu]` names. That library would ask a cloud host about the machine, so this runs
only where there is no network: `unshare -rn python -m benchmarks.tpu`.
"""

import argparse
import dataclasses
import fcntl
import importlib.util
import itertools
import os
import re
import socket
import struct
import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.workload import Workload, positive, table_head, table_row

_ENVIRONMENT = {
    "TPU_SKIP_MDS_QUERY": "1",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "JAX_PLATFORMS": "cpu",
    "JAX_ENABLE_COMPILATION_CACHE": "false",
}
_SIOCGIFFLAGS, _IFF_UP, _IFF_LOOPBACK = 0x8913, 0x1, 0x8  # from Linux's sockios.h and if.h
_COLUMNS = (
    "network",
    "lowering",
    "program",
    "in a dispatch",
    "estimated cycles a member, millions",
    "scratch memory, GB",
    "loops",
)


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--networks", nargs="+", default=["convnet", "resnet18"])
    add("--lowerings", nargs="+", default=["grouped", "per_member"])
    add("--methods", nargs="+", default=["cross_entropy"])
    add("--examples", nargs="+", type=positive, default=[50_000], help="in the train set")
    add("--members", type=positive, default=2)
    add("--batch", type=positive, default=200)
    add("--size", type=positive, default=32, help="the images' height and width")
    add("--dtype", choices=["float32", "bfloat16"], default="float32")
    return parser.parse_args(argv)


def network_interfaces() -> list[str]:
    """This process's interfaces that are up, other than loopback. It only asks the kernel."""
    return [
        name
        for _, name in socket.if_nameindex()
        if _flags(name) & (_IFF_UP | _IFF_LOOPBACK) == _IFF_UP
    ]


def _flags(interface: str) -> int:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as handle:
        reply = fcntl.ioctl(handle, _SIOCGIFFLAGS, struct.pack("16s24x", interface.encode()))
    return struct.unpack_from("16xH", reply)[0]


def estimated_cycles(compiled_text: str) -> int | None:
    found = re.findall(r"estimated_cycles\W+(\d+)", compiled_text)
    return sum(map(int, found)) if found else None


def loops(compiled_text: str) -> list[str]:
    """Every loop: the JAX operation that it came from, and its trip count if XLA gives that."""
    found = []
    for line in re.findall(r"^.* while\(.*$", compiled_text, re.MULTILINE):
        origin = re.search(r'op_name="([^"]*)"', line)
        trips = re.search(r"known_trip_count\W+n\W+(\d+)", line)
        name = "/".join(origin[1].split("/")[-3:]) if origin else line.split("=")[0].strip()
        found.append(f"`{name}`" + (f" x {trips[1]}" if trips else ""))
    return found


def rows(device: Any, args: argparse.Namespace) -> Iterator[tuple[object, ...]]:
    """Compiles each program for `device`, which holds all the members."""
    import numpy as np
    from jax.sharding import Mesh

    from agls_jax.runtime.mesh import Layout
    from benchmarks import programs

    class OnDevice(Layout):
        mesh = Mesh(np.array([[device]]), ("member", "batch"))

    def figures(lowered: Any, count: int) -> tuple[object, ...]:
        compiled = lowered.compile()
        text, scratch = compiled.as_text(), compiled.memory_analysis().temp_size_in_bytes
        cycles = estimated_cycles(text)
        millions = "none given" if cycles is None else f"{cycles / args.members / 1e6:.2f}"
        return count, millions, f"{scratch / 1e9:.2f}", "; ".join(loops(text)) or "none"

    layout = OnDevice(1, 1, args.members)
    for network, lowering in itertools.product(args.networks, args.lowerings):
        work = Workload(network, args.members, args.batch, args.size, args.dtype, 1, 1)
        for method, examples in itertools.product(args.methods, args.examples):
            work = dataclasses.replace(work, steps=max(examples // args.batch, 1))
            name = f"step, {method}, {work.examples:,} images"
            yield network, lowering, name, *figures(*programs.step(work, lowering, layout, method))
        yield (
            network,
            lowering,
            "evaluation",
            *figures(*programs.evaluation(work, lowering, layout)),
        )


def main(argv: list[str] | None = None) -> None:
    args = _parse(argv)
    if sys.platform != "linux":
        sys.exit("libtpu exists for Linux only")
    if interfaces := network_interfaces():
        sys.exit(
            f"this process has a network ({', '.join(interfaces)}), which libtpu would use. "
            "Run it without one: unshare -rn python -m benchmarks.tpu"
        )
    if not importlib.util.find_spec("libtpu"):
        sys.exit("libtpu is not installed: docs/accelerators.md says how to get it")
    os.environ.update(_ENVIRONMENT)
    from jax.experimental import topologies  # Only now may anything load libtpu.

    device = topologies.get_topology_desc(platform="tpu", topology_name="v5e:2x2").devices[0]
    print(f"XLA's estimates for one {device.device_kind}, not timings: {args.members} members,")
    print(f"batch {args.batch}, {args.size}x{args.size} RGB images, {args.dtype}.")
    print("A loop's body counts once, so the cycles are those of one step or one batch.\n")
    print(table_head(*_COLUMNS))
    for row in rows(device, args):
        print(table_row(*row), flush=True)


if __name__ == "__main__":
    main()
