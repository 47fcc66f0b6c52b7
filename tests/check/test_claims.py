"""Whose gradient `gradcheck` checks: one that is given in any form, a primitive's rule, or another framework's."""

import numpy as np
import pytest
from course_layers import LABELS, B, Network, W, X, affine, affine_backward, affine_batchnorm, affine_batchnorm_backward

import tinygrad_gd as tg

loss, slope = lambda w: np.sum(np.tanh(X @ w)), lambda w: X.T @ (1 - np.tanh(X @ w) ** 2)
DOUT = np.cos(X @ W)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_computed_gradient_is_allowed_the_rounding_of_its_own_dtype(dtype):
    generator = np.random.default_rng(0)
    data, w = dtype(generator.normal(size=(200, 30))), dtype(generator.normal(size=(30, 10)) / 5)
    f, gradient = lambda w: np.sum(np.tanh(data @ w)), data.T @ (1 - np.tanh(data @ w) ** 2)
    assert tg.gradcheck(f, w, grad=gradient).verdict == "pass"
    assert "factor of 1.001" in tg.gradcheck(f, w, grad=gradient * 1.001).reason


def test_the_forms_in_which_a_gradient_is_given():
    tg.assert_gradients(np.sin, 0, grad=1)
    assert tg.gradcheck(np.sin, 0, grad=0).verdict == "fail"
    assert tg.gradcheck(lambda w: (loss(w), slope(w)), W, grad=True)
    assert tg.gradcheck(lambda w: (loss(w), -slope(w)), W, grad=True).reason == "a flipped sign"
    assert tg.gradcheck(lambda a, b: (a @ b, b, a), (B, B + 1), grad=True)
    assert tg.gradcheck(lambda params: loss(params["W"]), {"W": W}, grad={"dW": slope(W)})
    assert tg.gradcheck(lambda a, b: a @ b, [B, B + 1], grad=lambda a, b: [b, a])


def test_a_loss_that_returns_its_gradient_is_not_taken_for_two_outputs():
    with pytest.raises(TypeError, match="grad=True"):
        tg.gradcheck(lambda w: (loss(w), -slope(w)), W)
    assert "grad=True" in str(report := tg.gradcheck(lambda t: (np.cos(t), np.sin(t)), 1)) and report
    with pytest.raises(TypeError, match="must return"):
        tg.gradcheck(loss, W, grad=True)


def test_a_function_that_reads_the_parameters_from_its_model():
    model = Network()
    f, grads = lambda _: model.loss(X, LABELS)[0], model.loss(X, LABELS)[1]
    assert tg.gradcheck(f, model.params["W1"], grad=grads["W1"])
    assert tg.gradcheck(f, model.params, grad=grads)
    assert "all zeros" in tg.gradcheck(f, model.params["W1"], grad=0 * W).reason
    assert np.array_equal(model.params["W1"], W)
    assert "does it use it?" in tg.gradcheck(f, W.copy(), grad=grads["W1"]).reason


def test_a_layers_dx_is_not_called_wrong():
    report = tg.gradcheck(lambda x: affine(x, W, B)[0], X, grad=affine_backward(DOUT, (X, W))[0])
    assert report.verdict == "inconclusive" and "tg.check_layer(forward, backward, x)" in report.reason
    assert "tg.check_layer" in str(tg.gradcheck(np.tanh, X, grad=np.cos(X) / np.cosh(X) ** 2))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_claim_that_is_only_a_rounding_residue_is_zero(seed, dtype):
    x, b = dtype(X), dtype(np.random.default_rng(seed).normal(size=3))
    run = lambda w, b: affine_batchnorm(x, w, b, dtype(B), dtype(B))
    f = lambda w, b: np.sum(run(w, b)[0] * DOUT)
    _, dw, db, *_ = affine_batchnorm_backward(dtype(DOUT), run(dtype(W), b)[1])
    assert db.any() and tg.gradcheck(f, {"w": dtype(W), "b": b}, grad={"w": dw, "b": db})
    assert tg.gradcheck(lambda b: f(W, b), b, grad=db)
    assert tg.gradcheck(lambda b: f(W, b), b, grad=db + 1e-3).verdict == "fail"


@pytest.mark.parametrize("root", [np.sqrt, np.cbrt])
@pytest.mark.parametrize("size, height", [(3, 1e8), (40, 1e3), (2000, 10)])
def test_an_infinite_claim_for_a_root_at_zero_in_a_large_sum_does_not_fail(root, size, height):
    x = height * np.arange(size) * (np.arange(size) % 700 > 0)
    report = tg.gradcheck(lambda x: np.sum(root(x)) + 1e6, x)
    assert report.verdict in ("inconclusive", "kink") and report.worst[0] % 700 == 0


def test_a_kink_in_one_input_does_not_hide_one_bad_entry_in_another():
    x, at_bad = {"a": np.zeros(600), "b": np.linspace(1, 2, 600)}, np.arange(600) == 123
    f = lambda a, b: np.sum(abs(a)) + b @ b
    report = tg.gradcheck(f, x, grad={"a": x["a"], "b": (2 - at_bad) * x["b"]})
    assert report.worst == ("b", 123) and [each.verdict for each in report.inputs] == ["kink", "fail"]


@pytest.mark.parametrize("computed", [False, True])
def test_nor_do_kinks_in_the_same_input(computed):
    x, at_bad = np.where(np.arange(1000) % 50, np.linspace(1, 2, 1000), 0), np.arange(1000) == 123
    grad = lambda x: np.sign(x) * (1 - 2 * at_bad)
    report = tg.gradcheck(lambda x: np.sum(abs(x)), x, grad=grad(x) if computed else grad)
    assert (report.verdict, report.worst) == ("fail", (123,))


def test_a_claim_is_said_to_lie_between_two_slopes_only_if_it_does():
    report = tg.gradcheck(lambda x: 4 * x + max(x, 0), 0, grad=3.9)
    assert "does NOT lie" in report.reason


@pytest.mark.parametrize(
    "rule",
    [lambda g, out, x: 3 * x**2, lambda g, out, x: abs(g) * 3 * x**2, lambda g, out, x: g + 3 * x**2 - 1],
    ids=["ignored", "absolute", "added"],
)
@pytest.mark.parametrize(
    "use",
    [lambda cube, x: cube(x[0]), lambda cube, x: np.sum(cube(np.sin(x)) + x), lambda cube, x: -np.sum(cube(x) * x)],
    ids=["last", "in a sum", "within"],
)
def test_a_rule_that_misuses_its_upstream_gradient_fails_wherever_it_sits(rule, use):
    cube = tg.primitive(lambda x: x**3, rule, name="cube")
    report = tg.gradcheck(lambda x: use(cube, x), B)
    assert report.verdict == "fail" and "`cube`" in report.reason and "upstream" in report.reason


def test_a_rule_that_is_right_only_for_an_even_upstream_gradient():
    turn = tg.primitive(np.transpose, lambda g, out, x: g, name="turn")
    assert "`turn`: the gradient is transposed" in tg.gradcheck(lambda x: np.sum(turn(x)), X[:4]).reason


def test_a_rule_need_hold_only_for_inputs_that_the_function_can_give_it():
    forward = lambda a: 2 * np.log(np.diag(np.linalg.cholesky(a))).sum()  # which reads one triangle alone
    logdet = tg.primitive(forward, lambda g, out, a: g * np.linalg.inv(a))
    assert tg.gradcheck(lambda w: logdet(w.T @ w), W)


Z = B + 1j * W[0]


def test_complex_parameters_under_a_real_loss():
    f = lambda z, a: a * np.sum(abs(z - 1j) ** 2)
    assert tg.gradcheck(f, {"z": Z, "a": 2.0}, order=2)
    assert tg.gradcheck(lambda z: f(z, 1), Z, grad=lambda z: 2 * (z - 1j))
    assert tg.gradcheck(lambda z: f(z, 1), 1 + 2j, grad=2 + 2j)
    assert tg.gradcheck(lambda z: f(z, 1), Z, grad=np.conj(2 * (Z - 1j))).verdict == "fail"
    assert tg.gradcheck(lambda z: f(z, 1), Z, grad=2 * Z.real).verdict == "fail"
    assert tg.gradcheck(lambda x: np.exp(1j * x), B)
    for refused in (lambda: tg.gradcheck(np.exp, Z, grad=np.exp), lambda: tg.numerical_gradient(abs, 1j)):
        with pytest.raises(TypeError, match="complex"):
            refused()


@pytest.mark.parametrize("rule, verdict", [(lambda g, out, z: g * out, "pass"), (lambda g, out, z: out, "fail")])
def test_a_complex_primitive(rule, verdict):
    exp = tg.primitive(np.exp, rule)
    report = tg.gradcheck(lambda x: np.sum(np.real(exp(1j * x))), B)
    assert report.verdict == verdict and (report or "upstream" in report.reason)


def cube_in_torch(backward):
    torch = pytest.importorskip("torch")

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.x = x
            return x**3

        @staticmethod
        def backward(context, g):
            return backward(g, context.x)

    return torch, Cube.apply


RULES = {
    "agrees": lambda g, x: 3 * g * x**2,
    "factor of 333": lambda g, x: -999 * g * x**2,
    "upstream gradient is ignored": lambda g, x: 3 * x**2,
}


@pytest.mark.parametrize("words", RULES)
def test_a_tensor_has_pytorchs_gradient_checked(words):
    torch, cube = cube_in_torch(RULES[words])
    for x in (torch.tensor(B, requires_grad=True), torch.tensor(B).float()):
        assert words in tg.gradcheck(cube, x).reason
        assert words in tg.gradcheck(lambda x: cube(x).sum(), x).reason
        assert x.grad is None and torch.get_default_dtype() == torch.float32
    with pytest.raises(tg.GradientError, match="pass x as a tensor"):
        tg.gradcheck(cube, B)


def test_pytorch_as_it_is_written():
    torch = pytest.importorskip("torch")
    x, w, labels = torch.tensor(X).float(), torch.tensor(W).float(), torch.tensor(LABELS)
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Dropout(), torch.nn.Tanh())
    assert tg.gradcheck(model, x) and model[0].weight.dtype == torch.float32
    assert tg.gradcheck(torch.nn.functional.cross_entropy, (x, labels), order=2)
    assert tg.gradcheck(lambda x, w: x @ w, {"x": x, "w": w.clone().requires_grad_()}).worst[0] == "w"
    assert tg.gradcheck(lambda x: (x @ w).sum(), x).verdict in ("pass", "inconclusive")
    assert tg.gradcheck(lambda x: (x @ w).sum() + (x.detach() ** 2).sum(), x).verdict == "fail"
    assert tg.gradcheck(lambda x: x.sin().sum(), x, grad=x.cos())
    assert tg.gradcheck(lambda z: (z * z).abs().sum(), torch.tensor(Z))
    assert tg.check_layer(lambda x, w: (x.mm(w), (x, w)), lambda g, c: (g.mm(c[1].t()), c[0].t().mm(g)), x, w)
    second = tg.gradcheck(cube_in_torch(lambda g, x: 3 * g * x.detach() * x)[1], w, order=2)
    assert second.verdict == "fail" and "about the second" in str(second)


@pytest.mark.parametrize("words", RULES)
def test_a_jax_array_has_jaxs_gradient_checked(words):
    jax = pytest.importorskip("jax")
    cube = jax.custom_vjp(lambda x: x**3)
    cube.defvjp(lambda x: (x**3, x), lambda x, g: (RULES[words](g, x),))
    assert words in tg.gradcheck(lambda x, n: cube(x).sum() * n, (jax.numpy.array(B[:2]), 1)).reason
    assert jax.numpy.ones(1).dtype == np.float32


def test_an_array_of_any_other_framework_is_refused():
    class Tensor:
        __array_priority__ = 100
        __array__ = lambda self, *args, **options: B

    with pytest.raises(tg.GradientError, match="that library's backward pass"):
        tg.gradcheck(np.sum, Tensor())
    assert tg.gradcheck(np.sum, Tensor(), grad=np.ones(3))


@pytest.mark.parametrize("factor, verdict", [(1, "pass"), (2, "fail")])
@pytest.mark.parametrize("pack", [lambda x: x, lambda x: (x,), lambda x: {"x": x}])
def test_the_parameters_of_a_pytorch_module_are_checked(factor, verdict, pack):
    torch = pytest.importorskip("torch")

    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            return x * w

        @staticmethod
        def backward(ctx, g):
            x, w = ctx.saved_tensors
            return g * w, factor * (g * x).sum(0)

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.gain = torch.nn.Linear(3, 2), torch.nn.Parameter(torch.tensor([0.5, 2.0]))

        def forward(self, x):
            return Scale.apply(self.first(x), self.gain)

    report = tg.gradcheck(Model(), pack(torch.randn(4, 3)))
    assert report.verdict == verdict
    assert report or report.worst[0] == "gain"


def test_a_function_that_is_another_on_values_fails():
    report = tg.gradcheck(lambda x: np.sum(x**2 if type(x) is np.ndarray else x**3), [1.0, 2.0])
    assert report.verdict == "fail" and "another value" in report.reason
    assert tg.gradcheck(lambda x: x.relu().sum(), [1.0, 2.0])  # which has no plain call
