"""The compiler: record a function's operations once, simplify them, and emit code. It loads on first use.

jit, scan           a compiled function, and a compiled loop
backends            the names that users choose among
gate                when a recording is worth making
watch               whether it is still valid, by the rules in allowed, bytecode, classes and tables
arguments, entry    the way into the recording of a call, and out again
program, floats     the recording
agreement           holding its result to the plain call's
compiled            the tiers
interpreter         running a recording at once
numpy_writer        the `numpy` back end
native/             the `native` back end
"""
