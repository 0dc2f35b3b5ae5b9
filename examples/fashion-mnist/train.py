"""Trains a small classifier on Fashion-MNIST, read from a directory that databake has mounted.

    databake mount --lazy registry.example.com/fashion:v1 fashion
    python3 train.py fashion
    databake umount fashion

Nothing here knows about databake: the workers open ordinary files.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

BATCH_SIZE = 128
SIDE = 28
CLASSES = 10


def batches(directory: Path, workers: int) -> Any:
    images = datasets.ImageFolder(str(directory), transforms.Compose([transforms.Grayscale(), transforms.ToTensor()]))
    print(f"{directory.name}: {len(images)} images in {len(images.classes)} classes")
    return DataLoader(images, BATCH_SIZE, shuffle=True, num_workers=workers, persistent_workers=workers > 0)


def train(model: Any, optimiser: Any, loader: Any) -> None:
    for images, labels in loader:
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()


def accuracy(model: Any, loader: Any) -> float:
    right = seen = 0
    with torch.no_grad():
        for images, labels in loader:
            right += int((model(images).argmax(1) == labels).sum())
            seen += len(labels)
    return right / seen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="holds train/ and test/")
    parser.add_argument("--workers", type=int, default=4, help="processes that read and decode (default: 4)")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--batches", type=int, help="ends each pass after this many")
    arguments = parser.parse_args()
    if not (arguments.directory / "train").is_dir():
        parser.error(f"{arguments.directory} has no directory train: is the image mounted there?")

    torch.manual_seed(0)
    training, test = (batches(arguments.directory / split, arguments.workers) for split in ("train", "test"))
    model = nn.Sequential(nn.Flatten(), nn.Linear(SIDE * SIDE, 128), nn.ReLU(), nn.Linear(128, CLASSES))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.003)
    for epoch in range(1, arguments.epochs + 1):
        train(model, optimiser, itertools.islice(training, arguments.batches))
        print(f"epoch {epoch}: accuracy {accuracy(model, itertools.islice(test, arguments.batches)):.1%}")


if __name__ == "__main__":
    main()
