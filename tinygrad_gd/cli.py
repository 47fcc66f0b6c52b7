"""The `tinygrad-gd` command."""

import argparse
import codecs
import io
import json
import keyword
import math
import re
import sys
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .check import gradcheck
from .expression import FUNCTIONS, MAX_LENGTH, parse
from .optimize import ConvergenceWarning, maximize, minimize
from .show import draw, explain

Function = Callable[..., Any]
Point = dict[str, float]

TYPED = str.maketrans({"×": "*", "²": "^2", "³": "^3", "…": "...", "±": "+/-", "≈": "~"})


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}: see `{self.prog} --help`")


def _parser() -> _Parser:
    parser = _Parser(prog="tinygrad-gd", description="Minimise, explain or check a formula.")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, run: Function, about: str) -> argparse.ArgumentParser:
        epilog = f"An expression may use + - * / ^, pi, e and these functions: {', '.join(FUNCTIONS)}."
        sub = commands.add_parser(name, help=about, description=about, epilog=epilog)
        sub.add_argument("expression", help='a formula, in quotes, such as "(x + 8)^2"')
        sub.add_argument("values", nargs="*", default=[], metavar="NAME=NUMBER", help="each variable's value: x=-3")
        sub.set_defaults(run=run)
        return sub

    for name, extreme in (("minimize", "lowest"), ("maximize", "highest")):
        sub = command(name, _optimize, f"find the {extreme} point near a start")
        sub.add_argument("--lr", type=float, help="take plain gradient steps at this learning rate")
        sub.add_argument("--tol", type=float, help="with --lr, stop at a step this small (default 1e-6)")
        sub.add_argument("--max-iters", type=int, default=10_000, metavar="N", help="default 10000")
        sub.add_argument("--trace", action="store_true", help="list the points on the way")
        sub.add_argument("--plot", metavar="FILE", help="save a picture of the path (.png, .svg or .pdf)")
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
    sub = command("explain", _explain, "show backpropagation step by step")
    sub.add_argument("--draw", metavar="FILE", help="save the graph (.svg, .png, .pdf or .dot)")
    sub.add_argument("--page", metavar="FILE", help="save a page that steps through the graph (.html)")
    sub.add_argument("--forward-mode", action="store_true", help="show forward mode too, beside reverse mode")
    sub = command("check", _check, "compare derivatives with finite differences")
    sub.add_argument("--grad", action="append", metavar="NAME=FORMULA", help="your derivative, once for each variable")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. The exit status is 0 for success, 1 for a failed run or check, and 2 for bad input."""
    _never_fail_to_encode()
    given = sys.argv[1:] if argv is None else argv
    # With a space in front, argparse does not take the formula `-x^2` for an option.
    words = [f" {word}" if re.match(r"-(?!-|h$)", word) else word for word in given]
    try:
        options, others = _parser().parse_known_args(words)  # values may come after options too
        point = {name: _number(name, text) for name, text in _assignments(options.values + others, "x=2").items()}
        f, used = parse(options.expression, set(point))
        if not point:
            raise ValueError('the expression has no variables: write it as in `"x^2" x=3`')
        if unused := [name for name in point if name not in used]:
            raise ValueError(f"`{unused[0]}` has a value but is not in the expression: check its spelling, or drop it")
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", ConvergenceWarning)  # the status says the same
            warnings.showwarning = lambda message, *_, **__: _complain(f"warning: {message}")
            return 0 if options.run(f, point, options) else 1
    except BrokenPipeError:  # as in `| head`, whose user wants no complaint
        return 1
    except (ValueError, OSError, ImportError, RuntimeError) as error:  # the last two: no Matplotlib, or no `dot`
        _complain(f"error: {error}")
        return 2 if isinstance(error, ValueError | OSError) else 1


def _never_fail_to_encode() -> None:
    codecs.register_error("tinygrad_gd", _in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="tinygrad_gd")


def _in_ascii(error: Any) -> tuple[str, int]:
    """The letters that the console lacks: our symbols as one would type them, and any others as escapes."""
    text = error.object[error.start : error.end].translate(TYPED)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def _complain(message: str) -> None:
    print("tinygrad-gd:", *_without_site(message).split(), file=sys.stderr)


def _without_site(message: str) -> str:
    """The engine blames a line of the user's Python file, and here there is none."""
    return re.sub(r",\s+at\s+[^,:\n]+:\d+", "", message)


def _assignments(words: list[str], example: str) -> dict[str, str]:
    found = {}
    for word in words:
        name, equals, text = word.partition("=")
        name = unicodedata.normalize("NFKC", name.strip())  # as Python does to the names in the expression
        if name.startswith("--"):
            raise ValueError(f"unknown option {name[:40]}: `--help` lists the options")
        if not (equals and name.isidentifier()):
            raise ValueError(f"cannot read {word[:40]!r}: put the expression in quotes, then write as in {example}")
        if keyword.iskeyword(name):
            raise ValueError(f"`{name}` is reserved by Python: choose another name, such as `{name}_`")
        if name in found:
            raise ValueError(f"`{name}` is given twice: drop one")
        found[name] = text
    return found


def _number(name: str, text: str) -> float:
    """A value may be a formula too, such as `pi/2`."""
    try:
        with np.errstate(all="ignore"):
            number = float(parse(text, set())[0]())
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"the value of `{name}` must be a finite number, as in {name}=2.5, not {text[:40]!r}")
    return number


def _optimize(f: Function, start: Point, options: argparse.Namespace) -> bool:
    run = minimize if options.command == "minimize" else maximize
    result = run(f, start, lr=options.lr, tol=options.tol, max_iters=options.max_iters)
    if options.plot:
        result.plot().figure.savefig(options.plot)
    history = result.history
    trace = zip(history.iterations, history.loss, history.x, strict=True) if options.trace else ()

    if options.json:
        report = {"status": result.status, "message": result.message, "iterations": result.iterations}
        report |= _place(result.x, result.loss)
        if options.trace:
            report["trace"] = [{"iteration": int(iteration), **_place(x, loss)} for iteration, loss, x in trace]
        print(json.dumps(report))
        return result.success
    if options.trace:
        print(f"{'iteration':>9}", *(f"{name:>18}" for name in [*start, "loss"]))
        for iteration, loss, x in trace:
            print(f"{iteration:9}", *(f"{number:18.10g}" for number in [*x.values(), loss]))
        print()
    print(f"{result.status} after {result.iterations} iteration{'s' * (result.iterations != 1)}")
    for name, number in [*result.x.items(), ("loss", result.loss)]:
        print(f"{name} = {number:#.10g}")
    if not result.success:
        print(result.message)
    return result.success


def _place(x: Point, loss: float) -> dict[str, Any]:
    def plain(number: float) -> float | None:
        return float(number) if math.isfinite(number) else None  # JSON has no infinity or NaN

    return {"x": {name: plain(number) for name, number in x.items()}, "loss": plain(loss)}


def _explain(f: Function, point: Point, options: argparse.Namespace) -> bool:
    limit = MAX_LENGTH  # an expression has fewer operands than characters, so nothing is left out
    explanation = explain(f, point, limit=limit, forward_mode=options.forward_mode)
    if options.draw:
        draw(f, point, limit=limit).save(options.draw)
    if options.page:
        explanation.save(options.page)
    print(_without_site(str(explanation)))
    return True


def _check(f: Function, point: Point, options: argparse.Namespace) -> bool:
    grad = None
    if options.grad:
        given = _assignments(options.grad, '--grad "x=3*x^2"')
        if given.keys() != point.keys():
            raise ValueError("give one derivative for each variable: " + " ".join(f'--grad "{n}=..."' for n in point))
        slopes = {name: parse(given[name], set(point))[0] for name in point}
        grad = lambda **values: {name: slope(**values) for name, slope in slopes.items()}
    report = gradcheck(f, point, grad=grad)
    print(report)
    return bool(report)
