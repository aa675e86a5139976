"""PyTorch's side of the training benchmark, with every advantage that we know to give it."""

import torch
import torch.nn.functional as F

from agls_jax.runtime.allocator import keep_freed_memory
from agls_jax.runtime.machine import cores
from benchmarks import torch_networks
from benchmarks.processes import in_step, side_by_side
from benchmarks.workload import (
    CLASSES,
    LEARNING_RATE,
    MEAN,
    MOMENTUM,
    STD,
    WEIGHT_DECAY,
    Result,
    Workload,
)


def can_use(platform: str) -> bool:
    return platform == "cpu" or (platform == "gpu" and torch.cuda.is_available())


def measure(work: Workload, platform: str, processes: int, compiled: bool) -> Result:
    """Shares the members among the processes, and the cores among those processes' threads."""
    calls = [(work, platform, index, processes, compiled) for index in range(processes)]
    return max(side_by_side(_work, calls), key=lambda result: result.step_seconds)


def measure_here(work: Workload, platform: str) -> Result:
    """Trains one member after another, in this process."""
    return _work(work, platform, 0, 1, compiled=False)


def _work(work: Workload, platform: str, index: int, processes: int, compiled: bool) -> Result:
    keep_freed_memory()
    torch.set_num_threads(cores() // processes)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if platform == "gpu" else "highest")  # as JAX has it
    device = torch.device("cpu" if platform == "cpu" else "cuda")

    def time(task):
        def epoch():
            with torch.autocast(device.type, torch.bfloat16, work.dtype == "bfloat16", False):
                for member in members:
                    task(member)
            wait()

        return work.time(epoch)

    with in_step() as wait:
        members = [_Member(work, device, compiled) for _ in range(index, work.members, processes)]
        wait()
        (seconds, compiling), (evaluating, _) = time(_Member.train), time(_Member.evaluate)
    return Result(seconds / work.steps, compiling, work.examples / evaluating)


class _Member:
    def __init__(self, work: Workload, device: torch.device, compiled: bool):
        self.work, self.device = work, device
        self.images, self.labels = (torch.tensor(array, device=device) for array in work.data())
        padded = F.pad(self.images, (0, 0, *[work.size // 8] * 4))
        self.crops = padded.unfold(1, work.size, 1).unfold(2, work.size, 1)  # a view
        network = torch_networks.build(work.network, CLASSES)
        network.to(device, memory_format=torch.channels_last)
        self.network = torch.compile(network) if compiled else network
        self.optimizer = torch.optim.SGD(
            network.parameters(), LEARNING_RATE, MOMENTUM, weight_decay=WEIGHT_DECAY, fused=True
        )

    def train(self) -> float:
        """Trains for an epoch, with augmentation. Returning the accuracy waits for the device."""
        self.network.train()
        correct, batch, device = 0, self.work.batch, self.device
        for rows in torch.randperm(self.work.examples, device=device).split(batch):
            top, left = torch.randint(self.crops.shape[1], (2, batch), device=device)
            pixels, labels = self.crops[rows, top, left], self.labels[rows]
            flip = torch.rand(batch, 1, 1, 1, device=device) < 0.5
            logits = self._forward(torch.where(flip, pixels.flip(3), pixels))
            self.optimizer.zero_grad()
            F.cross_entropy(logits, labels).backward()
            self.optimizer.step()
            correct += (logits.argmax(1) == labels).sum()
        return float(correct) / self.work.examples

    @torch.inference_mode()
    def evaluate(self) -> torch.Tensor:
        self.network.eval()
        batches = self.images.permute(0, 3, 1, 2).split(self.work.batch)
        return torch.cat([self._forward(pixels) for pixels in batches]).cpu()

    def _forward(self, pixels: torch.Tensor) -> torch.Tensor:
        images = pixels.contiguous(memory_format=torch.channels_last).float()
        return self.network(images.sub_(255 * MEAN).div_(255 * STD))
