"""The parts of complex numbers, and `np.fft`."""

from .draw import Draw as D
from .draw import among, takes

takes("imag", "val", val=D.array)
takes(".real .imag", "a")
takes("angle", "z", "deg", z=D.array, deg=D.flag)
takes("real_if_close", "a", "tol", tol=among(100, 0.5))
takes("iscomplex isreal", "x")


def signal(draw):
    """Not an empty one, for which `irfft` reads memory that it has not set."""
    return draw.filled([max(length, 1) for length in draw.main_shape], draw.main_dtype)


NORM = among(None, "backward", "ortho", "forward", "forward", "?")
takes(
    "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft", "a", "n axis norm out",
    a=signal, n=among(None, 0, 1, 2, 3, 4, 7, -1, 2.0), norm=NORM,
)  # fmt: skip
takes(
    "fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn", "a", "s axes norm",
    a=signal, s=among(None, (3,), (2, 3), [4, 1], (-1, 2), (3, -1), (0, 2), (2, 2, 2)), norm=NORM,
    axes=among(None, (0,), (-1,), (0, 1), [1, 0], (-1, -2), (0, 0), (2, 0, 1)),
)  # fmt: skip
takes("fft.fftshift fft.ifftshift", "x", "axes", axes=among(None, 0, -1, 1, (0,), (0, 1), [1, 0], (0, 0)))
