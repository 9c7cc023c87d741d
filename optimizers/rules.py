"""KATE and the baselines. Every training path runs these lines."""

from .definition import Bounds, Operand, Rule, rule

FRACTION = Bounds(0, 1)


@rule
def kate(
    w: Operand, g: Operand, s: Operand, m2: Operand, *, lr: Operand, eta: Operand = 0.0, delta: Operand = 1e-4
) -> Operand:
    """AdaGrad without the square root, which makes it invariant to the scale of each feature.

        b² = delta + Σg²        m² += eta·g² + g²/b²        w -= lr·√m²·g/b²

    Choudhury, Tupitsa, Loizou, Horváth, Takáč and Gorbunov, "Remove that Square Root", arXiv:2403.02648.
    """
    s = s + g * g
    b2 = delta + s
    # An epsilon would break the invariance. Where b² is 0 so is g, and the coordinate stays.
    scaled = g / (b2 + (b2 == 0))
    m2 = m2 + eta * g * g + g * scaled
    return w - lr * m2**0.5 * scaled, s, m2


@rule
def sgd(w: Operand, g: Operand, v: Operand, *, lr: Operand, momentum: Operand = 0.0, nesterov: bool = False) -> Operand:
    """Stochastic gradient descent, with heavy-ball or Nesterov momentum."""
    v = momentum * v + g
    return w - lr * (g + momentum * v if nesterov else v), v


@rule
def sgd_decay(w: Operand, g: Operand, *, lr: Operand, t: Operand) -> Operand:
    """Stochastic gradient descent with the step size lr/√t."""
    return w - lr / t**0.5 * g


@rule(p=Bounds(0.01))
def adagrad(
    w: Operand, g: Operand, s: Operand, *, lr: Operand, p: Operand = 2.0, delta: Operand = 0.0, eps: Operand = 1e-10
) -> Operand:
    """Divides each coordinate's step by the p-norm of its gradients so far."""
    s = s + abs(g) ** p
    return w - lr * g / ((delta + s) ** (1 / p) + eps), s


@rule
def adagrad_norm(
    w: Operand, g: Operand, *, lr: Operand, g_norm2_sum: Operand, delta: Operand = 0.0, eps: Operand = 1e-10
) -> Operand:
    """AdaGrad with one accumulator for the whole model."""
    return w - lr / ((delta + g_norm2_sum) ** 0.5 + eps) * g


@rule(alpha=FRACTION)
def rmsprop(
    w: Operand,
    g: Operand,
    square: Operand,
    mean: Operand,
    v: Operand,
    *,
    lr: Operand,
    alpha: Operand = 0.99,
    eps: Operand = 1e-8,
    momentum: Operand = 0.0,
    centered: bool = False,
) -> Operand:
    """Divides each coordinate's step by a running root mean square of its gradients."""
    square = alpha * square + (1 - alpha) * g * g
    if centered:
        mean = alpha * mean + (1 - alpha) * g
    v = momentum * v + g / ((square - mean * mean if centered else square) ** 0.5 + eps)
    return w - lr * v, square, mean, v


@rule(beta1=FRACTION, beta2=FRACTION)
def adam(
    w: Operand,
    g: Operand,
    m: Operand,
    v: Operand,
    *,
    lr: Operand,
    t: Operand,
    beta1: Operand = 0.9,
    beta2: Operand = 0.999,
    eps: Operand = 1e-8,
) -> Operand:
    """RMSprop with a running mean of the gradient, both corrected for their start at zero."""
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g * g
    return w - lr / (1 - beta1**t) * m / (v**0.5 * (1 / (1 - beta2**t) ** 0.5) + eps), m, v


@rule(beta1=FRACTION, beta2=FRACTION)
def adamw(
    w: Operand,
    g: Operand,
    m: Operand,
    v: Operand,
    *,
    lr: Operand,
    t: Operand,
    beta1: Operand = 0.9,
    beta2: Operand = 0.999,
    eps: Operand = 1e-8,
    weight_decay: Operand = 0.01,
) -> Operand:
    """Adam with the weight decay applied to the weights instead of the gradient."""
    return adam.function(w * (1 - lr * weight_decay), g, m, v, lr=lr, t=t, beta1=beta1, beta2=beta2, eps=eps)


@rule(beta1=FRACTION, beta2=FRACTION)
def lion(
    w: Operand,
    g: Operand,
    m: Operand,
    *,
    lr: Operand,
    beta1: Operand = 0.9,
    beta2: Operand = 0.99,
    weight_decay: Operand = 0.0,
) -> Operand:
    """Moves every coordinate equally far, by the sign of a running mean of its gradients.

    Chen et al., "Symbolic Discovery of Optimization Algorithms", arXiv:2302.06675.
    """
    direction = (beta1 * m + (1 - beta1) * g).sign()
    return w - lr * (direction + weight_decay * w), beta2 * m + (1 - beta2) * g


RULES: dict[str, Rule] = {
    each.name: each for each in (kate, sgd, sgd_decay, adagrad, adagrad_norm, rmsprop, adam, adamw, lion)
}
