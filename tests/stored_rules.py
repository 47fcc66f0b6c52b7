"""A custom operation's functions, which the pickles in data/ refer to by name."""


def cube(x):
    return x**3


def cube_slope(g, out, x):
    return 3 * g * x**2
