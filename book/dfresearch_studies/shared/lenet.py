"""A LeNet-like convolutional network for 28×28 digits, as a rival. It needs PyTorch."""

import numpy as np

from dfresearch.experiments import Unavailable

SETTINGS = {"rate": 0.01, "n_steps": 1000, "batch": 32}


def predict(
    X: np.ndarray,
    y: np.ndarray,
    X_new: np.ndarray,
    seed: int,
    shift: int,
    rate: float,
    n_steps: float,
    batch: float,
) -> np.ndarray:
    """Train by Adam and label the new images. Each batch is moved by up to ``shift`` pixels."""
    try:
        import torch
        from torch import nn
    except ImportError as error:
        raise Unavailable("torch is not installed") from error

    torch.manual_seed(seed)
    torch.set_num_threads(1)
    network = nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Dropout(0.5), nn.Linear(400, 120), nn.ReLU()),
        *(nn.Linear(120, 84), nn.ReLU()),
        nn.Linear(84, 10),
    ).to(memory_format=torch.channels_last)
    images = torch.tensor(X.reshape(-1, 1, 28, 28) / np.float32(255))
    new = torch.tensor(X_new.reshape(-1, 1, 28, 28) / np.float32(255))
    labels = torch.tensor(y, dtype=torch.long)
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
        return torch.cat([network.eval()(part) for part in new.split(500)]).argmax(dim=1).numpy()
