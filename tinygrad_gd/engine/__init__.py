"""The engine. `core.py` is all of backpropagation; read it first. The other files are layers around it:

traits, operations                  what else is known about an operation
accumulation                        adding up the gradients of arrays
complex_numbers                     the convention by which real rules serve complex numbers
memory                              forgetting large arrays, and computing them again
safety                              what users can change behind a graph's back
filling, ledger                     assignment to elements, and through slices, without a copy each time
careful, fixed, limits, blame, loud gradients that are not finite
convert, dispatch, conform          NumPy's dispatch
methods                             acting as a NumPy array, and refusing to leave the graph
caller, advice, spellings           the user's line, and what to write there instead
value, apply, composed              `Value`, and running operations on it
labels, labelled                    a Value that stands for a pandas object
pullback                            backward passes for `grad` and its kin
"""

from . import filling, labelled

__all__ = ["filling", "labelled"]
