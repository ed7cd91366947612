"""A LeNet-like convolutional network for 28×28 digits, as a rival. It needs PyTorch."""

from typing import Any

import numpy as np

from .draws import Split
from .peers import library

SETTINGS = {"rate": 0.01, "n_steps": 1000, "batch": 32}


def accuracy(split: Split, seed: int, shift: int, rate: float, n_steps: Any, batch: Any) -> float:
    """Train by Adam and score the test images. Each batch is moved by up to ``shift`` pixels."""
    torch = library("torch", advice="pip install torch adds it")
    nn = torch.nn
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    network = nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Dropout(0.5), nn.Linear(400, 120), nn.ReLU()),
        *(nn.Linear(120, 84), nn.ReLU()),
        nn.Linear(84, 10),
    ).to(memory_format=torch.channels_last)
    images = torch.tensor(split.X.reshape(-1, 1, 28, 28) / np.float32(255))
    new = torch.tensor(split.X_test.reshape(-1, 1, 28, 28) / np.float32(255))
    labels = torch.tensor(split.y, dtype=torch.long)
    adam = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, rate, total_steps=round(n_steps))
    for _ in range(round(n_steps)):
        rows = torch.randint(len(labels), (round(batch),))
        moves = torch.randint(-shift, shift + 1, (2,)).tolist()
        scores = network(images[rows].roll(moves, dims=(2, 3)))  # MNIST's margins are blank.
        adam.zero_grad()
        nn.functional.cross_entropy(scores, labels[rows]).backward()
        adam.step()
        schedule.step()
    with torch.no_grad():
        scores = torch.cat([network.eval()(part) for part in new.split(500)])
    return float(np.mean(scores.argmax(dim=1).numpy() == split.y_test))
