"""Check the gradients of the worked problems and of MSE, and catch the 2 that textbooks drop."""

import numpy as np

import tinygrad_gd as tg

print("0.01x² + 0.1x:", tg.gradcheck(lambda x: 0.01 * x**2 + 0.1 * x, 5).verdict)
print("(x + 5)²:     ", tg.gradcheck(lambda x: (x + 5) ** 2, 3).verdict)
print("x² + y² + 10: ", tg.gradcheck(lambda x, y: x**2 + y**2 + 10, {"x": 3, "y": -3}).verdict)
print("(x + 8)²:     ", tg.gradcheck(lambda x: (x + 8) ** 2, -3).verdict)

generator = np.random.default_rng(0)
X = generator.normal(size=(100, 3))
y = X @ [2, -1, 0.5] + 4 + 0.1 * generator.normal(size=100)
start = {"w": np.zeros(3), "b": 0}


def mse(w, b):
    return np.mean((X @ w + b - y) ** 2)


def textbook_gradient(w, b):
    error = X @ w + b - y
    return {"w": X.T @ error / len(y), "b": error.sum() / len(y)}  # the derivative of a square has a 2 in front


print("MSE:          ", tg.gradcheck(mse, start, order=2).verdict)
print("\nMSE, with the textbook's gradient:")
print(tg.gradcheck(mse, start, grad=textbook_gradient))
