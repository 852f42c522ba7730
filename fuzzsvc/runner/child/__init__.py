"""Code that runs inside the sandbox.

It may run in another Paddle release's interpreter, so it needs only paddle and NumPy, and it
exchanges only built-in types with the parent.
"""
