"""A two-layer network with Adam, in NumPy. At this size a gradient step takes a fifth of the time that torch's does."""

import numpy as np

from icrl.core.spaces import Array


class SmallNetwork:
    """Two tanh layers beside a linear one, which extrapolates a linear law to where there were no data."""

    def __init__(self, inputs: int, width: int, outputs: int, rng: np.random.Generator) -> None:
        # The weights of the two hidden layers, of the output layer and of the linear one, and then three biases.
        self._shapes: list[tuple[int, ...]] = [(inputs, width), (width, width), (width, outputs), (inputs, outputs)]
        self._shapes += [(width,), (width,), (outputs,)]
        self.weights = np.zeros(sum(int(np.prod(shape)) for shape in self._shapes), np.float32)
        self._gradient, self._adam_mean, self._adam_square = np.zeros((3, len(self.weights)), np.float32)
        self.layers, self._gradients, self._steps = self._split(self.weights), self._split(self._gradient), 0
        for layer, gain in zip(self.layers, (0.7, 1.0, 0.01), strict=False):
            layer[:] = gain * rng.standard_normal(layer.shape) / np.sqrt(len(layer))

    def __deepcopy__(self, memo: object) -> "SmallNetwork":
        """Copy the weights and restart Adam. A plain copy would detach the layers, which are views of the weights."""
        inputs, width = self.layers[0].shape
        copy = SmallNetwork(inputs, width, len(self.layers[-1]), np.random.default_rng(0))
        copy.weights[:] = self.weights
        return copy

    def _split(self, flat: Array) -> list[Array]:
        ends = np.cumsum([int(np.prod(shape)) for shape in self._shapes])
        return [part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), self._shapes, strict=True)]

    def __call__(self, inputs: Array) -> Array:
        first, second, last, linear, first_bias, second_bias, bias = self.layers
        hidden_1 = np.tanh(inputs @ first + first_bias)
        hidden_2 = np.tanh(hidden_1 @ second + second_bias)
        self._activations = inputs, hidden_1, hidden_2
        return hidden_2 @ last + inputs @ linear + bias

    def descend(self, slopes: Array, rate: float) -> None:
        """Take one step of Adam. `slopes` is the loss's gradient in the outputs of the latest call."""
        inputs, hidden_1, hidden_2 = self._activations
        _, second, last, *_ = self.layers
        errors_2 = np.dot(slopes, last.T) * (1 - hidden_2 * hidden_2)
        errors_1 = (errors_2 @ second.T) * (1 - hidden_1 * hidden_1)
        ones = np.ones(len(inputs), np.float32)
        layer_inputs = inputs, hidden_1, hidden_2, inputs, ones, ones, ones
        layer_errors = errors_1, errors_2, slopes, slopes, errors_1, errors_2, slopes
        for gradient, values, errors in zip(self._gradients, layer_inputs, layer_errors, strict=True):
            np.dot(values.T, errors, out=gradient)

        self._steps += 1
        self._adam_mean += 0.1 * (self._gradient - self._adam_mean)
        self._adam_square += 0.01 * (self._gradient**2 - self._adam_square)
        corrected_rate = rate * (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        self.weights -= corrected_rate * self._adam_mean / (np.sqrt(self._adam_square) + 1e-8)

    def scale_outputs(self, factor: float) -> None:
        for layer in (self.layers[2], self.layers[3], self.layers[6]):
            layer *= factor

    def shrink_inputs(self, amount: float) -> None:
        """Take a proximal step of the group lasso, which removes from the network an input that does not help."""
        first, linear = self.layers[0], self.layers[3]
        norms = np.sqrt((first * first).sum(1) + (linear * linear).sum(1))[:, None]
        kept = np.maximum(0, 1 - amount / (norms + 1e-12))
        first *= kept
        linear *= kept
