"""How many runs are trained as one pack. Costs count multiplications, forwards."""

LANES = 8
"""Linear models train this many runs in each SIMD vector."""
FEWEST_FOR_VMAP = 5
"""On a CPU, `vmap` costs about as much as four single runs of a small model."""


def linear_width(weights: int, run_cost: int) -> int:
    """Wider packs only save overhead, which long runs do not notice; narrow ones spread over more workers."""
    return LANES if run_cost > 10**8 or weights > 20_000 else 8 * LANES


def network_width(weights: int, row_cost: int, batch_size: int, device: str) -> int:
    step_cost = row_cost * batch_size
    if device == "cuda":
        return max(1, min(64, 8 * 10**9 // step_cost, 5 * 10**7 // weights))
    # On a CPU a pack wins only while calls into torch cost more than arithmetic, and its weights stay in cache.
    is_convolutional = row_cost > 8 * weights
    return 1 if is_convolutional else max(1, min(32, 4 * 10**7 // step_cost, 600_000 // weights))
