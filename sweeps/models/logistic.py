from .linear import Linear


class Logistic(Linear):
    """Logistic regression; softmax for more than two classes."""

    name, objective = "logistic", "classification"


MODEL = Logistic()
