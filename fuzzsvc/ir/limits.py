"""Stated limits on one program. They keep a sandbox within its time and memory."""

MAX_OPS = 500  # An op in a loop counts once for each trip.
MAX_TRIPS = 64
MAX_NESTING = 3
MAX_TENSORS = 2_000
MAX_RANK = 9  # Paddle's own ceiling.
MAX_RUNS = 64
MAX_PREDICTORS = 8
MAX_MATH_THREADS = 16
MAX_EARLIER_PROGRAMS = 16
MAX_OTHER_PROGRAMS = 4
MAX_STEPS = 128
MAX_NAME_LENGTH = 256
MAX_TENSOR_BYTES = 64 * 2**20
# Inputs, weights and intermediates, summed over runs and predictors.
MAX_PROGRAM_BYTES = 256 * 2**20
MAX_JSON_BYTES = 32 * 2**20
