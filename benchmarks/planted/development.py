"""The mistakes on which the checker's names were developed. Each function gives the arguments of `check_layer`."""

import numpy as np

from benchmarks.planted import Planted


def affine(normal, rows=7, inputs=5, outputs=3):
    def forward(x, w, b):
        return x @ w + b, (x, w)

    def backward(dout, cache):
        x, w = cache
        dx = dout @ w.T
        dw = x.T @ dout
        db = dout.sum(axis=0)
        return dx, dw, db

    return forward, backward, normal((rows, inputs)), normal((inputs, outputs)), normal(outputs)


def square_affine(normal):
    def forward(x, w, b):
        return x @ w + b, (x, w)

    def backward(dout, cache):
        x, w = cache
        return dout @ w.T, x.T @ dout, dout.sum(axis=0)

    return forward, backward, normal((4, 4)), normal((4, 4)), normal(4)


def relu(normal):
    return lambda x: (np.maximum(x, 0), x), lambda dout, x: dout * (x > 0), normal((5, 4))


def leaky_relu(normal):
    return lambda x: (np.maximum(x, 0.1 * x), x), lambda dout, x: dout * np.where(x > 0, 1, 0.1), normal((5, 4))


def tanh(normal):
    def forward(x):
        out = np.tanh(x)
        return out, (x, out)

    def backward(dout, cache):
        x, out = cache
        return dout * (1 - out**2)

    return forward, backward, normal((5, 4))


def affine_relu(normal):
    def forward(x, w, b):
        z = x @ w + b
        return np.maximum(z, 0), (x, w, z)

    def backward(dout, cache):
        x, w, z = cache
        dz = dout * (z > 0)
        return dz @ w.T, x.T @ dz, dz.sum(axis=0)

    return forward, backward, normal((6, 5)), normal((5, 4)), normal(4)


def dropout(normal):
    def forward(x, settings):
        np.random.seed(settings["seed"])
        keep = np.random.rand(*x.shape) < settings["p"]
        return x * keep / settings["p"], (keep, settings["p"])

    def backward(dout, cache):
        keep, p = cache
        return dout * keep / p

    return forward, backward, normal((6, 5)), {"p": 0.7, "seed": 0}


def softmax(normal):
    def forward(x):
        out = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
        return out, out

    def backward(dout, out):
        return out * (dout - (dout * out).sum(axis=1, keepdims=True))

    return forward, backward, normal((5, 4))


def batchnorm(normal):
    def forward(x, gamma, beta, state):
        state["running_mean"] = 0.9 * state.get("running_mean", 0) + 0.1 * x.mean(axis=0)
        std = np.sqrt(x.var(axis=0) + 1e-5)
        unit = (x - x.mean(axis=0)) / std
        return gamma * unit + beta, (unit, std, gamma)

    def backward(dout, cache):
        unit, std, gamma = cache
        g = dout * gamma
        dx = (g - g.mean(axis=0) - unit * (g * unit).mean(axis=0)) / std
        dgamma = (dout * unit).sum(axis=0)
        dbeta = dout.sum(axis=0)
        return dx, dgamma, dbeta

    return forward, backward, normal((6, 4)), normal(4), normal(4), {}


def classifier(normal):
    def loss(W, X, y, reg):
        rows = np.arange(len(y))
        chances = np.exp(X @ W) / np.exp(X @ W).sum(axis=1, keepdims=True)
        value = -np.log(chances[rows, y]).mean() + reg * np.sum(W * W)
        chances[rows, y] -= 1
        return value, X.T @ chances / len(y) + 2 * reg * W

    return loss, None, normal((5, 3)), normal((8, 5)), np.arange(8) % 3, 0.05


def softmax_loss(normal):
    def loss(x, y):
        rows = np.arange(len(y))
        dx = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
        value = -np.log(dx[rows, y]).mean()
        dx[rows, y] -= 1
        return value, dx / len(y)

    return loss, None, normal((6, 4)), np.arange(6) % 4


def squares(normal):
    def forward(prediction, target):
        return np.mean((prediction - target) ** 2), (prediction, target)

    def backward(dout, cache):
        prediction, target = cache
        return dout * 2 * (prediction - target) / target.size

    return forward, backward, normal((5, 2)), normal((5, 2))


def embedding(normal):
    def backward(dout, cache):
        words, table = cache
        dtable = np.zeros_like(table)
        np.add.at(dtable, words, dout)
        return dtable

    return (
        lambda words, table: (table[words], (words, table)),
        backward,
        np.array([[0, 3, 1], [3, 3, 0]]),
        normal((5, 3)),
    )


def convolution(normal, shape=(2, 2, 5, 5)):
    def forward(x, w, b, settings):
        padded = np.pad(x, [(0, 0), (0, 0), (settings["pad"],) * 2, (settings["pad"],) * 2])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
        return np.einsum("ncijhw,fchw->nfij", windows, w) + b[:, None, None], (padded, w)

    def backward(dout, cache):
        padded, w = cache
        dpadded, dw = np.zeros_like(padded), np.zeros_like(w)
        for i, j in np.ndindex(dout.shape[2:]):
            dpadded[:, :, i : i + 3, j : j + 3] += np.tensordot(dout[:, :, i, j], w, 1)
            dw += np.tensordot(dout[:, :, i, j].T, padded[:, :, i : i + 3, j : j + 3], 1)
        return dpadded[:, :, 1:-1, 1:-1], dw, dout.sum(axis=(0, 2, 3))

    return forward, backward, normal(shape), normal((3, shape[1], 3, 3)), normal(3), {"pad": 1}


def max_pool(normal):
    def forward(x):
        out = x.reshape(2, 2, 2, 2, 2).max(axis=(2, 4))
        return out, (x, out)

    def backward(dout, cache):
        x, out = cache
        return np.kron(dout, np.ones((2, 2))) * (x == np.kron(out, np.ones((2, 2))))

    return forward, backward, normal((2, 4, 4))


def rnn_step(normal):
    def forward(x, h, Wx, Wh, b):
        out = np.tanh(x @ Wx + h @ Wh + b)
        return out, (x, h, Wx, Wh, out)

    def backward(dnext_h, cache):
        x, h, Wx, Wh, out = cache
        da = dnext_h * (1 - out**2)
        return da @ Wx.T, da @ Wh.T, x.T @ da, h.T @ da, da.sum(axis=0)

    return forward, backward, normal((3, 5)), normal((3, 4)), normal((5, 4)) / 2, normal((4, 4)) / 2, normal(4)


def rnn(normal):
    def forward(x, Wh):
        states = [np.zeros_like(x[0])]
        for step in x:
            states.append(np.tanh(step + states[-1] @ Wh))
        return np.array(states[1:]), (states, Wh)

    def backward(dout, cache):
        states, Wh = cache
        dx, dWh, carried = np.zeros_like(dout), np.zeros_like(Wh), 0
        for t in reversed(range(len(dout))):
            dx[t] = (dout[t] + carried) * (1 - states[t + 1] ** 2)
            dWh += states[t].T @ dx[t]
            carried = dx[t] @ Wh.T
        return dx, dWh

    return forward, backward, normal((4, 2, 3)), normal((3, 3)) / 2


def gated_step(normal):
    def forward(x, c):
        next_c = c * x
        return x * np.tanh(next_c), next_c, (x, c, np.tanh(next_c))

    def backward(dh, dc, cache):
        x, c, squashed = cache
        total = dc + dh * x * (1 - squashed**2)
        return dh * squashed + total * c, total * x

    return forward, backward, normal((3, 4)), normal((3, 4))


def product(normal):
    return lambda a, b: (a * b, (a, b)), lambda dout, ab: (dout * ab[1], dout * ab[0]), normal((3, 4)), normal((3, 4))


def residual(normal):
    def backward(dout, cache):
        x, w = cache
        return dout + dout @ w.T, x.T @ dout

    return lambda x, w: (x + x @ w, (x, w)), backward, normal((5, 3)), normal((3, 3))


def two_layers(normal):
    def loss(params, X, y):
        hidden = np.maximum(X @ params["W1"], 0)
        error = hidden @ params["W2"] - y
        dhidden = np.outer(error, params["W2"]) * (hidden > 0)
        grads = {"W1": X.T @ dhidden / len(y), "W2": hidden.T @ error / len(y) + 0.1 * params["W2"]}
        return np.mean(error**2) / 2 + 0.05 * params["W2"] @ params["W2"], grads

    return loss, None, {"W1": normal((4, 5)), "W2": normal(5)}, normal((9, 4)), normal(9)


PLANTED = [
    Planted("tanh", "dout * (1 - out**2)", "1 - out**2", "upstream"),
    Planted("relu", "dout * (x > 0)", "1.0 * (x > 0)", "upstream"),
    Planted("relu", "dout * (x > 0)", "x * (x > 0)", "upstream"),
    Planted("relu", "dout * (x > 0)", "dout * (dout > 0)", "nonlinear"),
    Planted("squares", "dout * 2", "2", "upstream"),
    Planted("tanh", "dout * (1 - out**2)", "dout * 1 - out**2", "upstream"),
    Planted("affine", "return dx, dw, db", "return dw, dx, db", "swapped"),
    Planted("batchnorm", "return dx, dgamma, dbeta", "return dx, dbeta, dgamma", "swapped"),
    Planted("product", "dout * ab[1], dout * ab[0]", "dout * ab[0], dout * ab[1]", "swapped"),
    Planted("gated_step", "backward(dh, dc,", "backward(dc, dh,", "swapped"),
    Planted("relu", "dout * (x > 0)", "dout", "mask"),
    Planted("relu", "(x > 0)", "(x < 0)", "mask"),
    Planted("affine_relu", "dout * (z > 0)", "dout", "mask"),
    Planted("dropout", "dout * keep / p", "dout / p", "mask"),
    Planted("dropout", "dout * keep / p", "dout", "mask"),
    Planted("max_pool", " * (x == np.kron(out, np.ones((2, 2))))", "", "mask"),
    Planted("two_layers", " * (hidden > 0)", "", "mask"),
    Planted("leaky_relu", "np.where(x > 0, 1, 0.1)", "(x > 0)", "zeros"),
    Planted("classifier", "chances / len(y)", "chances", "factor_beside_penalty"),
    Planted("two_layers", "error / len(y)", "error", "factor_beside_penalty"),
    Planted("classifier", " + 2 * reg * W", "", "penalty"),
    Planted("classifier", "2 * reg * W", "reg * W", "penalty"),
    Planted("affine", "dout.sum(axis=0)", "dout.mean(axis=0)", "factor"),
    Planted("affine", "x.T @ dout", "x.T @ dout / len(x)", "factor"),
    Planted("convolution", "dout.sum(", "dout.mean(", "factor"),
    Planted("softmax_loss", "dx / len(y)", "dx", "factor"),
    Planted("squares", "dout * 2", "dout", "factor"),
    Planted("dropout", "dout * keep / p", "dout * keep", "factor"),
    Planted("affine", "dout.sum(axis=0)", "dout.sum(axis=1)", "axis"),
    Planted("square_affine", "dout.sum(axis=0)", "dout.sum(axis=1)", "axis"),
    Planted("softmax", "(dout * out).sum(axis=1,", "(dout * out).sum(axis=0,", "axis"),
    Planted("batchnorm", "(dout * unit).sum(axis=0)", "(dout * unit).sum(axis=1)", "axis"),
    Planted("affine", "dout.sum(axis=0)", "dout", "sum"),
    Planted("affine", "dout.sum(axis=0)", "dout.sum(axis=0, keepdims=True)", "reshape"),
    Planted("softmax", "out * (dout - (dout * out).sum(axis=1, keepdims=True))", "dout * out * (1 - out)", "diagonal"),
    Planted("batchnorm", "(g - g.mean(axis=0) - unit * (g * unit).mean(axis=0))", "g", "diagonal"),
    Planted("embedding", "np.add.at(dtable, words, dout)", "dtable[words] += dout", "overwritten"),
    Planted("convolution", "j : j + 3] += ", "j : j + 3] = ", "overwritten"),
    Planted("convolution", "dw += ", "dw = ", "overwritten"),
    Planted("rnn", "dWh += ", "dWh = ", "overwritten zeros"),
    Planted("rnn", "(dout[t] + carried)", "dout[t]", "overwritten diagonal"),
    Planted("gated_step", "dc + dh", "dh", "overwritten"),
    Planted("residual", "dout + dout @ w.T", "dout @ w.T", "overwritten"),
    Planted("affine", "dout @ w.T", "dout @ w", "transpose"),
    Planted("affine", "x.T @ dout", "dout.T @ x", "transpose"),
    Planted("square_affine", "dout @ w.T", "dout @ w", "transpose"),
    Planted("square_affine", "x.T @ dout", "x @ dout", "transpose"),
    Planted("square_affine", "x.T @ dout", "dout.T @ x", "transpose"),
    Planted("rnn_step", "da @ Wh.T", "da @ Wh", "transpose"),
    Planted("rnn", "dx[t] @ Wh.T", "dx[t] @ Wh", "transpose"),
    Planted("squares", "2 * (prediction - target)", "2 * (target - prediction)", "sign"),
    Planted("tanh", "(1 - out**2)", "(1 - x**2)", "cache"),
    Planted("rnn_step", "dnext_h * (1 - out**2)", "dnext_h", "activation"),
    Planted("softmax_loss", "dx[rows, y] -= 1", "pass", "offset"),
    Planted("batchnorm", " - unit * (g * unit).mean(axis=0)", "", "term"),
    Planted("convolution", "dpadded[:, :, 1:-1, 1:-1]", "dpadded[:, :, :-2, :-2]", "shift"),
]
