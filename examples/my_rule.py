"""Your own optimizer: one coordinate's update, as plain arithmetic."""

from stepsweep.optimizers import Bounds, rule


@rule(beta1=Bounds(0, 1), beta2=Bounds(0, 1))
def lion(w, g, m, *, lr, beta1=0.9, beta2=0.99):
    """Steps by the sign of an interpolated momentum (Chen et al. 2023)."""
    direction = beta1 * m + (1 - beta1) * g
    sign = 1.0 * (direction > 0) - 1.0 * (direction < 0)
    return w - lr * sign, beta2 * m + (1 - beta2) * g


# The same lines as a torch.optim class:
#
#     from stepsweep.optimizers import optimizer_class
#     optimizer = optimizer_class(lion)(model.parameters(), lr=1e-4)
