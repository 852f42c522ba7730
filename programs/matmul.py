from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.search.targets import target


@target(ops="matmul_v2", check_with_numpy=True)
def matmul(builder: Builder) -> Value:
    """matmul_v2 with both transposes, mixed ranks and freely drawn batch dimensions."""
    rows, inner, columns = (builder.pick((builder.dimension(),) * 4 + (1,)) for _ in range(3))
    flip_x, flip_y = builder.chance(), builder.chance()

    def shape(height: int, width: int, flipped: bool) -> tuple[int, ...]:
        if builder.chance(0.1):
            return (inner,)
        # Each operand draws its own batch, and the matmul-batch rule prunes those that clash.
        batch = [builder.pick((1, 2, 2, 3)) for _ in range(builder.pick((0, 1, 2, 0, 1, 2, 3, 4)))]
        return (*batch, width, height) if flipped else (*batch, height, width)

    x = builder.input(shape(rows, inner, flip_x))
    y = (builder.weight if builder.chance(0.3) else builder.input)(shape(inner, columns, flip_y))
    return builder.add("matmul_v2", {"trans_x": flip_x, "trans_y": flip_y}, X=x, Y=y)
