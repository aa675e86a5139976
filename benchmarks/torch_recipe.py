"""The short recipe in PyTorch, on a CPU: `DATA.npz RUN THREADS MEMBER...`, as the race calls it.

It takes its settings from our finished RUN, and writes each member's test logits there. It fits
no temperature and writes no model or report, so it has less to do than our command.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from agls_jax.runtime.allocator import keep_freed_memory


class Network(nn.Module):
    def __init__(self, images, widths, classes):
        super().__init__()
        patches = F.unfold(images, 2).mT.flatten(0, 1)
        values, vectors = torch.linalg.eigh(patches.T @ patches / len(patches))
        filters = (vectors / (values + 5e-4).sqrt()).T.reshape(len(values), -1, 2, 2)
        filters = filters[-8:]
        self.register_buffer("whitening", torch.cat([filters, -filters]))
        layers, inputs = [], len(self.whitening)
        for width in widths:
            layers += [self.conv(inputs, width), nn.MaxPool2d(2), *self.activation(width)]
            layers += [self.conv(width, width), *self.activation(width)]
            inputs = width
        self.body, self.head = nn.Sequential(*layers), nn.Linear(inputs, classes, bias=False)

    @staticmethod
    def conv(inputs, outputs):
        layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        nn.init.dirac_(layer.weight[:inputs])
        return layer

    @staticmethod
    def activation(width):
        norm = nn.BatchNorm2d(width, momentum=0.4)
        norm.weight.requires_grad_(False)
        return norm, nn.ReLU(inplace=True)

    def forward(self, x):
        x = F.pad(x, (1, 0, 1, 0)).contiguous(memory_format=torch.channels_last)
        return self.head(self.body(F.conv2d(x, self.whitening).relu_()).amax((2, 3)) / 4)


@torch.no_grad()
def muon_update(weight, trace, rate, momentum, decay):
    direction = weight.grad.lerp(trace.lerp_(weight.grad, 1 - momentum), momentum).flatten(1)
    x = direction / (direction.norm() + 1e-8)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    weight.mul_(1 - rate * decay).sub_(x.view(weight.shape), alpha=rate * 0.2 * max(x.shape) ** 0.5)


def train(network, images, labels, config):
    rate, decay, size = config["learning_rate"], config["weight_decay"], config["batch_size"]
    traces = {p: torch.zeros_like(p) for p in network.parameters() if p.ndim > 1}
    biases = [p for p in network.parameters() if p.ndim == 1 and p.requires_grad]
    adam = torch.optim.AdamW(biases, weight_decay=decay, fused=True)
    height, width = images.shape[2:]
    most = (height + 8) // 16
    crops = F.pad(images, [most] * 4, "reflect").unfold(2, height, 1).unfold(3, width, 1)
    step, steps = 0, config["epochs"] * math.ceil(len(images) / size)
    for _ in range(config["epochs"]):
        for rows in torch.randperm(len(images)).split(size):
            top, left = torch.randint(2 * most + 1, (2, len(rows)))
            batch = crops[rows, :, top, left]
            batch = torch.where(torch.rand(len(rows), 1, 1, 1) < 0.5, batch.flip(3), batch)
            network.zero_grad()
            F.cross_entropy(
                network(batch), labels[rows], label_smoothing=config["smoothing"]
            ).backward()
            now = adam.param_groups[0]["lr"] = rate * (1 - step / steps)
            adam.step()
            for weight, trace in traces.items():
                muon_update(weight, trace, now, config["momentum"], decay)
            step += 1


def main(data: str, run: str, threads: str, *members: str) -> None:
    keep_freed_memory()
    torch.set_num_threads(int(threads))
    config = json.loads(Path(run, "config.json").read_text())["config"]
    examples = json.loads(Path(run, "summary.json").read_text())["data"]["train"]["examples"]
    arrays = np.load(data)
    images, test = (
        torch.tensor(arrays[name]).permute(0, 3, 1, 2).float()
        for name in ("train_images", "test_images")
    )
    std, mean = torch.std_mean(images, (0, 2, 3), keepdim=True)
    images, test = (images[:examples] - mean) / std, (test - mean) / std
    labels = torch.tensor(arrays["train_labels"][:examples]).long()
    for member in members:
        torch.manual_seed(1000 * config["seed"] + int(member))
        network = Network(images[:600], config["model"]["widths"], int(labels.max()) + 1)
        train(network.to(memory_format=torch.channels_last), images, labels, config["train"])
        network.eval()
        with torch.inference_mode():
            logits = [(network(batch) + network(batch.flip(3))) / 2 for batch in test.split(64)]
        np.save(Path(run, f"torch{member}.npy"), torch.cat(logits).numpy())


if __name__ == "__main__":
    main(*sys.argv[1:])
