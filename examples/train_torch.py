"""Train a PyTorch module on scikit-learn's digits, and then run it, through `torch.compile`.

    python examples/train_torch.py

It needs the `torch` and `demo` extras. The two calls of `torch.compile` are all that is primdnn's.
"""

import logging

import torch
from sklearn.datasets import load_digits
from torch import nn

BATCH, EPOCHS, HELD_OUT = 50, 6, 297


def network() -> nn.Module:
    """Two convolutions and a linear layer, for images of 8 x 8."""
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.2), nn.Linear(64 * 4 * 4, 10)),
    )


def main() -> None:
    """Print each epoch's loss, and the accuracy on digits that training has not seen."""
    logging.basicConfig(format="%(name)s: %(message)s")
    logging.getLogger("primdnn.torch").setLevel(logging.INFO)  # says what stays in PyTorch
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
    labels, order = torch.tensor(digits.target), torch.randperm(len(images))
    held_out, training = order[:HELD_OUT], order[HELD_OUT:]

    model = network()
    fast = torch.compile(model, backend="primdnn")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for epoch in range(1, EPOCHS + 1):
        for batch in training[torch.randperm(len(training))].split(BATCH):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(fast(images[batch]), labels[batch])
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")

    frozen = torch.compile(model.eval(), backend="primdnn", options={"freeze": True})
    with torch.no_grad():
        scores, eager = frozen(images[held_out]), model(images[held_out])
    accuracy = (scores.argmax(1) == labels[held_out]).float().mean()
    print(f"accuracy {accuracy:.1%}; eager PyTorch differs by {(scores - eager).abs().max():.1e}")


if __name__ == "__main__":
    main()
