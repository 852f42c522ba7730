"""Why some of the wheel's passes and kernels cannot be reached, by pipeline."""

UNREACHABLE_PASSES: dict[str, dict[str, str]] = {}
UNREACHABLE_KERNELS: dict[str, dict[str, str]] = {}
