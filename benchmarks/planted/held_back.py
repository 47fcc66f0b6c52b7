"""Other layers and mistakes, written once the names were settled. No name was fitted to them."""

import numpy as np

from benchmarks.planted import Planted


def logistic(z):
    return 1 / (1 + np.exp(-z))


def columns_linear(normal):
    def forward(A, W, b):
        return W @ A + b, (A, W)

    def backward(dZ, cache):
        A, W = cache
        return {"dA": W.T @ dZ, "dW": dZ @ A.T, "db": np.sum(dZ, axis=1, keepdims=True)}

    return forward, backward, normal((4, 6)), normal((4, 4)), normal((4, 1))


def dense_sigmoid(normal):
    class Dense:
        def __init__(self):
            self.weights, self.bias = normal((5, 5)), normal(5)

        def forward(self, inputs):
            self.inputs, self.out = inputs, logistic(inputs @ self.weights + self.bias)
            return self.out

        def backward(self, grad):
            delta = grad * self.out * (1 - self.out)
            self.grad_weights, self.grad_bias = self.inputs.T @ delta, delta.sum(0)
            return delta @ self.weights.T

    return Dense(), normal((5, 5))


def layernorm(normal):
    def forward(x, gain, shift):
        std = x.std(axis=-1, keepdims=True)
        unit = (x - x.mean(axis=-1, keepdims=True)) / std
        return unit * gain + shift, (unit, std, gain)

    def backward(dy, cache):
        unit, std, gain = cache
        g = dy * gain
        dx = (g - g.mean(1, keepdims=True) - unit * (g * unit).mean(1, keepdims=True)) / std
        return dx, (dy * unit).sum(0), dy.sum(0)

    return forward, backward, normal((6, 6)), normal(6), normal(6)


def attention(normal):
    def forward(q, k, v):
        weights = np.exp(q @ k.T / 3)
        weights /= weights.sum(1, keepdims=True)
        return weights @ v, (q, k, v, weights)

    def backward(dout, cache):
        q, k, v, weights = cache
        dweights = dout @ v.T
        dscores = weights * (dweights - (dweights * weights).sum(1, keepdims=True)) / 3
        dq, dk, dv = dscores @ k, dscores.T @ q, weights.T @ dout
        return dq, dk, dv

    return forward, backward, normal((4, 9)), normal((4, 9)), normal((4, 9))


def svm(normal):
    def loss(W, X, y, reg):
        scores, rows = X @ W, np.arange(len(y))
        margins = np.maximum(scores - scores[rows, y][:, None] + 1, 0)
        margins[rows, y] = 0
        active = 1.0 * (margins > 0)
        active[rows, y] = -active.sum(1)
        return margins.sum() / len(y) + reg / 2 * np.sum(W**2), X.T @ active / len(y) + reg * W

    return loss, normal((6, 4)), normal((11, 6)), np.arange(11) % 4, 0.3


def lasso_logit(normal):
    def loss(w, X, labels):
        p = logistic(X @ w)
        value = -np.mean(labels * np.log(p) + (1 - labels) * np.log(1 - p)) + 0.02 * abs(w).sum()
        return value, X.T @ (p - labels) / len(X) + 0.02 * np.sign(w)

    return loss, normal(7), normal((20, 7)), np.arange(20) % 2


def masked_sequence_loss(normal):
    def loss(x, y, mask):
        chances = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
        one_hot = np.eye(x.shape[-1])[y]
        value = -np.sum(mask * np.log((chances * one_hot).sum(-1))) / len(x)
        return value, (chances - one_hot) * mask[..., None] / len(x)

    return loss, normal((3, 4, 5)), np.arange(12).reshape(3, 4) % 5, np.tri(3, 4, 1, dtype=bool)


def average_pool(normal):
    def forward(x):
        return np.array([x[:, i : i + 3].mean(1) for i in range(0, 7, 2)]).T, x.shape

    def backward(dout, shape):
        dx = np.zeros(shape)
        for k in range(dout.shape[1]):
            dx[:, 2 * k : 2 * k + 3] += dout[:, k, None] / 3
        return dx

    return forward, backward, normal((3, 9))


def causal_convolution(normal):
    def forward(x, kernel):
        return np.correlate(x, kernel), (x, kernel)

    def backward(dout, cache):
        x, kernel = cache
        return np.convolve(dout, kernel), np.correlate(x, dout)

    return forward, backward, normal(12), normal(4)


def lookup(normal):
    class Lookup:
        def __init__(self):
            self.params, self.grads = {"E": normal((6, 4))}, {}

        def forward(self, ids):
            self.ids = ids
            return self.params["E"][ids]

        def backward(self, dout):
            self.grads["E"] = np.zeros((6, 4))
            for row, word in enumerate(self.ids):
                self.grads["E"][word] += dout[row]

    return Lookup(), np.array([2, 5, 2, 0, 5, 2, 1])


def lstm_step(normal):
    def forward(x, h, c, Wx, Wh):
        a = np.split(x @ Wx + h @ Wh, 4, axis=1)
        i, f, o, g = *map(logistic, a[:3]), np.tanh(a[3])
        next_c = f * c + i * g
        return o * np.tanh(next_c), next_c, (x, h, c, Wx, Wh, i, f, o, g, np.tanh(next_c))

    def backward(dnext_h, dnext_c, cache):
        x, h, c, Wx, Wh, i, f, o, g, t = cache
        dnext_c += dnext_h * o * (1 - t**2)
        gates = [dnext_c * g * i * (1 - i), dnext_c * c * f * (1 - f), dnext_h * t * o * (1 - o)]
        da = np.hstack([*gates, dnext_c * i * (1 - g**2)])
        dx, dh, dc = da @ Wx.T, da @ Wh.T, dnext_c * f
        return dx, dh, dc, x.T @ da, h.T @ da

    return forward, backward, normal((2, 4)), normal((2, 3)), normal((2, 3)), normal((4, 12)) / 2, normal((3, 12)) / 2


def perceptron(normal):
    def forward(x, W1, b1, W2):
        hidden = np.maximum(x @ W1 + b1, 0)
        return hidden @ W2, (x, W1, W2, hidden)

    def backward(dout, cache):
        x, W1, W2, hidden = cache
        dhidden = dout @ W2.T
        dhidden[hidden == 0] = 0
        return dhidden @ W1.T, x.T @ dhidden, dhidden.sum(0), hidden.T @ dout

    return forward, backward, normal((10, 20)), normal((20, 30)) / 4, normal(30), normal((30, 5))


def clipped(normal):
    return lambda x: (np.clip(x, -0.5, 0.8), x), lambda g, x: g * ((x > -0.5) & (x < 0.8)), normal(30)


def softplus(normal):
    def forward(x):
        y = np.logaddexp(0, x)
        return y, (x, y)

    return forward, lambda g, kept: g * logistic(kept[0]), normal((3, 5))


def quotient(normal):
    def backward(g, cache):
        a, b = cache
        return g / b, (-g * a / b**2).sum(1, keepdims=True)

    return lambda a, b: (a / b, (a, b)), backward, normal((4, 3)), 3 + normal((4, 1)) / 2


def spatial_scale(normal):
    def backward(dout, cache):
        x, scale = cache
        return dout * scale[:, None, None], (dout * x).sum((0, 2, 3))

    return lambda x, scale: (x * scale[:, None, None], (x, scale)), backward, normal((3, 3, 2, 2)), normal(3)


def swish_block(normal):
    def backward(dout, x):
        dx = dout * logistic(x)
        dx += dout * x * logistic(x) * (1 - logistic(x))
        dx += dout
        return dx

    return lambda x: (x + x * logistic(x), x), backward, normal((4, 4))


PLANTED = [
    Planted("softplus", "g * logistic", "logistic", "upstream"),
    Planted("dense_sigmoid", "grad * self.out", "self.out", "upstream"),
    Planted("quotient", "g / b,", "1 / b + 0 * a,", "upstream"),
    Planted("layernorm", "(dy * unit).sum(0)", "unit.sum(0)", "upstream"),
    Planted("softplus", "g * logistic", "g + logistic", "upstream"),
    Planted("clipped", "(x > -0.5) & (x < 0.8)", "(g > -0.5) & (g < 0.8)", "nonlinear"),
    Planted("attention", "return dq, dk, dv", "return dk, dq, dv", "swapped"),
    Planted("lstm_step", "return dx, dh, dc,", "return dx, dc, dh,", "swapped"),
    Planted("layernorm", "(dy * unit).sum(0), dy.sum(0)", "dy.sum(0), (dy * unit).sum(0)", "swapped"),
    Planted(
        "causal_convolution",
        "np.convolve(dout, kernel), np.correlate(x, dout)",
        "np.correlate(x, dout), np.convolve(dout, kernel)",
        "swapped",
    ),
    Planted("clipped", " * ((x > -0.5) & (x < 0.8))", "", "mask"),
    Planted("clipped", " & (x < 0.8)", "", "mask"),
    Planted("masked_sequence_loss", " * mask[..., None]", "", "mask"),
    Planted("perceptron", "dhidden[hidden == 0] = 0", "pass", "mask"),
    Planted("perceptron", "hidden == 0", "hidden < 0", "mask"),
    Planted("svm", "1.0 * (margins > 0)", "1.0 - np.eye(4)[y]", "mask"),
    Planted("svm", "active / len(y)", "active", "factor_beside_penalty"),
    Planted("lasso_logit", "(p - labels) / len(X)", "(p - labels)", "factor_beside_penalty"),
    Planted("svm", "X.T @ active / len(y) + reg * W", "(X.T @ active + reg * W) / len(y)", "penalty"),
    Planted("svm", "+ reg * W", "+ 2 * reg * W", "penalty"),
    Planted("lasso_logit", " + 0.02 * np.sign(w)", "", "penalty"),
    Planted("columns_linear", "np.sum(dZ", "np.mean(dZ", "factor"),
    Planted("spatial_scale", ".sum((0, 2, 3))", ".mean((0, 2, 3))", "factor"),
    Planted("average_pool", "None] / 3", "None]", "factor"),
    Planted("attention", "keepdims=True)) / 3", "keepdims=True))", "factor"),
    Planted("masked_sequence_loss", "None] / len(x)", "None] / mask.size", "factor"),
    Planted("columns_linear", "axis=1", "axis=0", "axis"),
    Planted("dense_sigmoid", "delta.sum(0)", "delta.sum(1)", "axis"),
    Planted("layernorm", "(dy * unit).sum(0)", "(dy * unit).sum(1)", "axis"),
    Planted("layernorm", "g.mean(1,", "g.mean(0,", "axis"),
    Planted("spatial_scale", "(0, 2, 3)", "(1, 2, 3)", "axis"),
    Planted("quotient", ".sum(1,", ".sum(0,", "axis"),
    Planted("quotient", ".sum(1, keepdims=True)", "", "sum"),
    Planted("columns_linear", ", keepdims=True", "", "reshape"),
    Planted("lookup", "[word] += ", "[word] = ", "overwritten"),
    Planted("average_pool", "+= dout", "= dout", "overwritten"),
    Planted("lstm_step", "dnext_c += ", "dnext_c = ", "overwritten"),
    Planted("swish_block", "dx += dout\n", "pass\n", "overwritten"),
    Planted("swish_block", "dx += dout * x", "dx = dout * x", "overwritten"),
    Planted("columns_linear", "W.T @ dZ", "W @ dZ", "transpose"),
    Planted("dense_sigmoid", "self.weights.T", "self.weights", "transpose"),
    Planted("dense_sigmoid", "self.inputs.T", "self.inputs", "transpose"),
    Planted("attention", "weights.T @ dout", "weights @ dout", "transpose"),
    Planted("lstm_step", "x.T @ da", "np.dot(x, da)", "transpose"),
    Planted("perceptron", "hidden.T @ dout", "dout.T @ hidden", "transpose"),
    Planted("quotient", "-g * a", "g * a", "sign"),
    Planted("softplus", "kept[0]", "kept[1]", "cache"),
    Planted("dense_sigmoid", " * self.out * (1 - self.out)", "", "activation"),
    Planted("causal_convolution", "np.convolve(dout, kernel)", "np.convolve(dout, kernel[::-1])", "flipped"),
    Planted("average_pool", "range(dout.shape[1])", "range(dout.shape[1] - 1)", "zeros overwritten"),
]
