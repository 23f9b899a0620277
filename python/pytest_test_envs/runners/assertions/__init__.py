"""Records which assertions each case has and reaches.

A probe goes before each assertion as its file is compiled. It adds a constant to a set, so it needs no tracer, no hook
and no name in the test's module.
"""
