"""The `native` back end: a program as fused loops in machine code. Only this folder imports llvmlite.

formulas, statements    what loops compute, as data
lowering                operations to statements
schedule, phases        statements to nests of loops, and those to phases, each of which becomes a kernel
threads                 running the shares of a large phase
placement               where each buffer lives
tiles, loops, kernel    a phase in LLVM's language, with vectors
assembly, elementary    writing that language, and `exp` and its kin in it
machine, calling        from that language to a function that Python can call
writer, whole_loop      a program, and a `Scan`, put together from all this
listing                 a kernel as text for people
"""
