"""Complex numbers on the way from real inputs to a real result, and `np.fft`.

`tests/ops/test_complex.py` also gives complex inputs to every row of every family.
"""

import numpy as np

from .table import UNARY, row, stored


def parts(z):
    return np.stack([z.real, z.imag])


for source in [
    "np.imag(np.exp(x * 2j))", "np.real((x + 1j) ** 3)", "np.angle(x - 0.5 + 1j)", "np.angle(x * 1j + 1, deg=True)",
    "abs(1 / (x + 1j))", "parts(np.conj(np.sqrt(x - 2 + 1j)))", "parts(np.sign(x + 0.5j))", "parts((-2) ** (x * 1j))",
    "np.imag(x) + x", "np.angle(x) + x", "np.real_if_close(x * 1j * 1j)", "parts(x.astype(np.result_type(x, 1j)) ** 2)",
]:  # fmt: skip
    for shape in UNARY:
        row(source, shape)
row("np.where(np.iscomplex(x * 1j) & np.isreal(x), x, 0)", (3,))
row("parts(stored(x * 1j, 0, x[1]) ** 2)", (2, 3))
row("parts(np.concatenate([x, x * 1j]) ** 2)", (3,))

for name in ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]:
    for keywords in ["", "3", "7, norm='ortho'", "2, 0, 'forward'", "6, axis=-2"]:
        row(f"parts(np.fft.{name}(x, {keywords}))", (3, 4))
for name in ["fft", "ifft", "rfft", "irfft"]:
    row(f"parts(np.fft.{name}2(x))", (2, 2, 3))
    row(f"parts(np.fft.{name}2(x, (2, 5), norm='ortho'))", (3, 2))
    row(f"parts(np.fft.{name}n(x))", (2, 2, 3))
    row(f"parts(np.fft.{name}n(x, (-1, 3), (2, 0), 'forward'))", (2, 2, 3))
for name in ["fftshift", "ifftshift"]:
    for keywords in ["", "0", "axes=(-1,)"]:
        row(f"np.fft.{name}(x, {keywords})", (3, 4))
