"""Layers as courses write them, all of them right. `LAYERS` has the arguments of `check_layer` for each."""

import numpy as np

normal = np.random.default_rng(3).normal
sigmoid = lambda x: 1 / (1 + np.exp(-x))
X, W, B, LABELS = normal(size=(6, 4)), normal(size=(4, 3)), normal(size=3), np.array([0, 2, 1, 1, 0, 2])


def affine(x, w, b):
    return x.reshape(len(x), -1) @ w + b, (x, w)


def affine_backward(dout, cache):
    x, w = cache
    return (dout @ w.T).reshape(x.shape), x.reshape(len(x), -1).T @ dout, dout.sum(0)


def relu_in_place(x):
    x[x < 0] = 0
    return x, x


def relu_backward_in_place(dout, cache):
    dout[cache <= 0] = 0
    cache[:] = np.nan
    return dout


def batchnorm(x, gamma, beta, bn_param):
    mean, variance = x.mean(0), x.var(0)
    bn_param["running_mean"] = 0.9 * bn_param.get("running_mean", 0) + 0.1 * mean
    bn_param["calls"] = bn_param.get("calls", 0) + 1
    std = np.sqrt(variance + bn_param.get("eps", 1e-5) * bn_param["calls"])
    return gamma * (x - mean) / std + beta, ((x - mean) / std, std, gamma)


def batchnorm_backward(dout, cache):
    unit, std, gamma = cache
    g = dout * gamma
    return (g - g.mean(0) - unit * (g * unit).mean(0)) / std, (dout * unit).sum(0), dout.sum(0)


def affine_batchnorm(x, w, b, gamma, beta):
    hidden, first = affine(x, w, b)
    out, second = batchnorm(hidden, gamma, beta, {})
    return out, (first, second)


def affine_batchnorm_backward(dout, cache):
    dhidden, dgamma, dbeta = batchnorm_backward(dout, cache[1])
    return *affine_backward(dhidden, cache[0]), dgamma, dbeta


def dropout(x, dropout_param):
    if "seed" in dropout_param:
        np.random.seed(dropout_param["seed"])
    mask = (np.random.rand(*x.shape) < dropout_param["p"]) / dropout_param["p"]
    return x * mask, mask


def dropout_by_generator(x, p, generator):
    mask = (generator.random(x.shape) < p) / p
    return x * mask, mask


def windows(shape, size, stride):
    for i in range((shape[2] - size) // stride + 1):
        for j in range((shape[3] - size) // stride + 1):
            yield (..., i, j), (..., slice(i * stride, i * stride + size), slice(j * stride, j * stride + size))


def conv(x, w, b, conv_param):
    pad, stride = conv_param["pad"], conv_param["stride"]
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    side = (padded.shape[2] - w.shape[2]) // stride + 1
    out = np.zeros((len(x), len(w), side, side))
    for place, window in windows(padded.shape, w.shape[2], stride):
        out[place] = np.einsum("nchw,fchw->nf", padded[window], w) + b
    return out, (padded, w, conv_param)


def conv_backward(dout, cache):
    padded, w, conv_param = cache
    dpadded, dw, pad = np.zeros_like(padded), np.zeros_like(w), conv_param["pad"]
    for place, window in windows(padded.shape, w.shape[2], conv_param["stride"]):
        dpadded[window] += np.einsum("nf,fchw->nchw", dout[place], w)
        dw += np.einsum("nf,nchw->fchw", dout[place], padded[window])
    return dpadded[..., pad:-pad, pad:-pad], dw, dout.sum((0, 2, 3))


def pool(x, pool_param):
    size, (n, c, h, w) = pool_param["size"], x.shape
    out = x.reshape(n, c, h // size, size, w // size, size).max((3, 5))
    return out, (x, out, size)


def pool_backward(dout, cache):
    x, out, size = cache
    enlarged = lambda a: a.repeat(size, 2).repeat(size, 3)
    return enlarged(dout) * (x == enlarged(out))


def softmax_loss(x, y):
    chances = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    loss = -np.log(chances[range(len(y)), y]).mean()
    chances[range(len(y)), y] -= 1
    return loss, chances / len(y)


def classifier_loss(W, X, y, reg):
    loss, dscores = softmax_loss(X @ W, y)
    return loss + reg * np.sum(W * W), X.T @ dscores + 2 * reg * W


def embedding_backward(dout, cache):
    words, table = cache
    dtable = np.zeros_like(table)
    np.add.at(dtable, words, dout)
    return dtable


def lstm(x, prev_h, prev_c, Wx, Wh, b):
    i, f, o, g = np.split(x @ Wx + prev_h @ Wh + b, 4, axis=1)
    i, f, o, g = sigmoid(i), sigmoid(f), sigmoid(o), np.tanh(g)
    c = f * prev_c + i * g
    return o * np.tanh(c), c, (x, prev_h, prev_c, Wx, Wh, i, f, o, g, np.tanh(c))


def lstm_backward(dnext_h, dnext_c, cache):
    x, prev_h, prev_c, Wx, Wh, i, f, o, g, squashed = cache
    dc = dnext_c + dnext_h * o * (1 - squashed**2)
    da = np.hstack(
        [dc * g * i * (1 - i), dc * prev_c * f * (1 - f), dnext_h * squashed * o * (1 - o), dc * i * (1 - g**2)]
    )
    return da @ Wx.T, da @ Wh.T, dc * f, x.T @ da, prev_h.T @ da, da.sum(0)


def rnn_cell(xt, a_prev, parameters):
    a_next = np.tanh(parameters["Wax"] @ xt + parameters["Waa"] @ a_prev + parameters["ba"])
    return a_next, parameters["Wya"] @ a_next, (a_next, a_prev, xt, parameters)


def rnn_cell_backward(da_next, cache):
    a_next, a_prev, xt, parameters = cache
    dz = da_next * (1 - a_next**2)
    inputs = {"dxt": parameters["Wax"].T @ dz, "da_prev": parameters["Waa"].T @ dz}
    return {"dba": dz.sum(1, keepdims=True), "dWaa": dz @ a_prev.T, "dWax": dz @ xt.T} | inputs


class Affine:
    def __init__(self, W, b):
        self.W, self.b, self.x, self.dW, self.db = W, b, None, None, None

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, dout):
        self.dW, self.db, self.dx = self.x.T @ dout, dout.sum(0), dout @ self.W.T
        return self.dx


class Accumulating:
    def __init__(self, W):
        self.params, self.grads, self.xp = [W], [np.ones_like(W)], np

    def forward(self, x):
        self.x = x
        return self.xp.dot(x, self.params[0])

    def backward(self, grad_output):
        self.grads[0] += self.x.T @ grad_output
        return grad_output @ self.params[0].T


class Parameter:
    def __init__(self, data):
        self.data, self.grad = data, np.zeros_like(data)


class Scale:
    def __init__(self, weight):
        self.weight, self.alpha, self.dalpha = Parameter(weight), 0.5, 7.0

    def forward(self, x):
        self.x = x
        return self.alpha * self.weight.data * x

    def backward(self, dy):
        self.weight.grad += self.alpha * (dy * self.x).sum(0)
        self.dalpha += float(np.sum(dy * self.x * self.weight.data))
        return dy * self.alpha * self.weight.data


class Learning(Affine):
    def backward(self, output_gradient, learning_rate):
        dx = output_gradient @ self.W.T
        self.W -= learning_rate * self.x.T @ output_gradient
        self.b = self.b - learning_rate * output_gradient.sum(0)
        return dx


class Returning(Affine):
    def backward(self, dout):
        return dout @ self.W.T, self.x.T @ dout, dout.sum(0)


class Sequential:
    def __init__(self, *layers):
        self.layers = list(layers)

    def forward(self, x):
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def backward(self, dout):
        for layer in reversed(self.layers):
            dout = layer.backward(dout)
        return dout


class Squares:
    def forward(self, y_true, y_pred):
        self.error = y_pred - y_true
        return np.mean(self.error**2)

    def backward(self):
        return 2 * self.error / self.error.size


class Product:
    def forward(self, x, y):
        self.x, self.y = x, y
        return x * y

    def backward(self, dout):
        return dout * self.y, dout * self.x


class Static:
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a * b

    @staticmethod
    def backward(ctx, grad_output):
        a, b = ctx.saved_tensors
        return grad_output * b, grad_output * a


class Called:
    __slots__ = ("grad", "w", "x")

    def __init__(self, w):
        self.w, self.grad = w, None

    def __call__(self, x):
        self.x = x
        return x @ self.w

    def backward(self, g):
        self.grad = self.x.T @ g
        return g @ self.w.T


class Network:
    def __init__(self, dtype=float):
        self.params, self.reg = {"W1": W.astype(dtype), "b1": B.astype(dtype)}, 0.1

    def loss(self, X, y):
        loss, dscores = softmax_loss(X @ self.params["W1"] + self.params["b1"], y)
        grads = {"b1": dscores.sum(0), "W1": X.T @ dscores + self.reg * self.params["W1"]}
        return loss + self.reg / 2 * np.sum(self.params["W1"] ** 2), grads


def used(layer):
    layer.backward(layer.forward(X))
    return layer


by_mask = lambda dout, mask: dout * mask
IMAGES, FILTERS = normal(size=(2, 2, 4, 4)), normal(size=(3, 2, 3, 3))
STEP = [normal(size=shape) for shape in [(2, 4), (2, 3), (2, 3), (4, 12), (3, 12), 12]]
CELL = {"Wax": normal(size=(3, 6)), "Waa": normal(size=(3, 3)), "Wya": normal(size=(2, 3)), "ba": normal(size=(3, 1))}

# name: (the inputs that are to be reported, the arguments)
LAYERS = {
    "affine": ("x w b", affine, affine_backward, X.reshape(6, 2, 2), W, B),
    "float32": ("x w b", affine, affine_backward, *map(np.float32, (X, W, B))),
    "integers": ("x w b", affine, affine_backward, np.arange(8).reshape(2, 4), W, B),
    "lists": ("x w b", affine, affine_backward, X.tolist(), W.tolist(), [1, 2, 3]),
    "one array twice": ("x w b", affine, affine_backward, X[:4], *[X[:4]], X[0]),
    "in place": ("x", relu_in_place, relu_backward_in_place, X),
    "no cache": ("x w b", lambda x, w, b: x @ w + b, lambda dout, x, w: affine_backward(dout, (x, w)), X, W, B),
    "the output for a cache": ("x", lambda x: np.tanh(x), lambda dout, out: dout * (1 - out**2), X),
    "the cache first": ("x", lambda x: (x**3, x), lambda cache, g: g * 3 * cache**2, X),
    "a flat cache": ("x w", lambda x, w: (x @ w, x, w), lambda dout, a, b: (dout @ b.T, a.T @ dout), X, W),
    "a cache named as a gradient is": ("x", lambda x: (x**2, 2 * x), lambda g, d: g * d, X),
    "batchnorm": ("x gamma beta", batchnorm, batchnorm_backward, X, X[0], X[1], {"running_mean": X[2], "eps": 0.1}),
    "a bias before a batchnorm": ("x w b gamma beta", affine_batchnorm, affine_batchnorm_backward, X, W, B, B + 2, B),
    "dropout with a seed": ("x", dropout, by_mask, X, {"p": 0.6, "mode": "train", "seed": 1}),
    "dropout with none": ("x", dropout, by_mask, X, {"p": 0.6}),
    "dropout with a generator": ("x", dropout_by_generator, by_mask, X, 0.6, np.random.default_rng(0)),
    "convolution": ("x w b", conv, conv_backward, IMAGES, FILTERS, B, {"stride": 2, "pad": 1}),
    "pooling": ("x", pool, pool_backward, IMAGES, {"size": 2}),
    "a loss": ("x", softmax_loss, X, LABELS),
    "a loss with None": ("W", classifier_loss, None, W, X, LABELS, 0.1),
    "a loss with a backward pass": ("x", softmax_loss, by_mask, X, list(LABELS)),
    "embedding": ("W", lambda x, W: (W[x], (x, W)), embedding_backward, np.array([[0, 3, 0], [1, 0, 3]]), X),
    "None for the labels": ("W", lambda x, W: (W[x], (x, W)), lambda *a: (None, embedding_backward(*a)), LABELS, X),
    "lstm": ("x prev_h prev_c Wx Wh b", lstm, lstm_backward, *STEP),
    "a tuple upstream": ("x prev_h prev_c Wx Wh b", lstm, lambda douts, cache: lstm_backward(*douts, cache), *STEP),
    "a dict of gradients": ("xt a_prev Wax Waa Wya ba", rnn_cell, rnn_cell_backward, X, W.T @ X[:4], CELL),
    "a class": ("x W b", Affine(W, B), X),
    "its methods, after use": ("x W b", (layer := used(Affine(np.float32(W), B))).forward, layer.backward, X),
    "gradients that add up": ("x params[0]", Accumulating(W), X),
    "parameter objects": ("x weight.data alpha", Scale(X[0]), X),
    "a step in the backward pass": ("x W b", Learning(W, B), X),
    "a class that returns them": ("x W b", Returning(W, B), X),
    "layers within a layer": (
        "x self.layers[0].W self.layers[0].b self.layers[1].W self.layers[1].b",
        Sequential(Affine(W, B), Affine(W[:3], -B)),
        X,
    ),
    "tied weights": ("x self.layers[0].W b self.layers[1].W", Sequential(Affine(W, B), Affine(W[:3], B)), X),
    "an object that is called": ("x w", Called(W), X),
    "a list for a tuple": ("x", lambda x: [x**2, x], lambda dout, cache: 2 * dout * cache, X),
    "a loss for each row": ("p", lambda p, target: ((p - target) ** 2, 2 * (p - target)), by_mask, X, X**2),
    "a loss and its derivative": ("a", lambda a, b: np.sum((a - b) ** 2), lambda a, b: 2 * (a - b), X, X**2),
    "a loss class": ("y_pred", Squares(), X, X**2),
    "single numbers": ("x y", Product(), 100, 1.1),
    "a context": ("a b", Static, X, X + 1),
    "a whole model": ("W1 b1", Network(np.float32).loss, X, LABELS),
}
