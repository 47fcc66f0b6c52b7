"""Train a small network on three spirals by mini-batches, with no learning rate and with early stopping."""

import numpy as np

import tinygrad_gd as tg

rng = np.random.default_rng(0)
labels, radius = rng.integers(3, size=900), rng.uniform(0.1, 1, 900)
angle = 2 * np.pi * labels / 3 + 4 * radius + rng.normal(0, 0.25, 900)
X = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def logits(layers, X):
    (W1, b1), (W2, b2) = layers
    return np.tanh(X @ W1 + b1) @ W2 + b2


def loss(layers, X, labels):
    return tg.cross_entropy(logits(layers, X), labels)


start = [(rng.normal(size=(m, n)) / np.sqrt(m), np.zeros(n)) for m, n in [(2, 32), (32, 3)]]
training, validation = {"X": X[:700], "labels": labels[:700]}, {"X": X[700:], "labels": labels[700:]}
result = tg.fit(loss, start, training, epochs=60, validation=validation, seed=0)
print(result.message)
print(f"validation accuracy: {np.mean(logits(result.x, X[700:]).argmax(1) == labels[700:]):.1%}")
