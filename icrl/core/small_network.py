"""A two-layer network with Adam, in NumPy. At this size a gradient step takes a fifth of the time that torch's does."""

import numpy as np

from icrl.core.spaces import Array


class SmallNetwork:
    """tanh layers beside a straight line, which carries a linear law to where there were no data."""

    def __init__(self, inputs: int, width: int, outputs: int, rng: np.random.Generator) -> None:
        self._shapes: list[tuple[int, ...]] = [(inputs, width), (width, width), (width, outputs), (inputs, outputs)]
        self._shapes += [(width,), (width,), (outputs,)]
        self.weights = np.zeros(sum(int(np.prod(shape)) for shape in self._shapes), np.float32)
        self._gradient, self._mean, self._square = np.zeros((3, len(self.weights)), np.float32)
        self.layers, self._gradients, self._steps = self._split(self.weights), self._split(self._gradient), 0
        for layer, gain in zip(self.layers, (0.7, 1.0, 0.01), strict=False):
            layer[:] = gain * rng.standard_normal(layer.shape) / np.sqrt(len(layer))

    def __deepcopy__(self, memo: object) -> "SmallNetwork":
        """The layers are views of the weights, and a plain copy would part them. Adam starts anew."""
        inputs, width = self.layers[0].shape
        copy = SmallNetwork(inputs, width, len(self.layers[-1]), np.random.default_rng(0))
        copy.weights[:] = self.weights
        return copy

    def _split(self, flat: Array) -> list[Array]:
        ends = np.cumsum([int(np.prod(shape)) for shape in self._shapes])
        return [part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), self._shapes, strict=True)]

    def __call__(self, inputs: Array) -> Array:
        first, second, last, line, first_bias, second_bias, bias = self.layers
        low = np.tanh(inputs @ first + first_bias)
        high = np.tanh(low @ second + second_bias)
        self._held = inputs, low, high
        return high @ last + inputs @ line + bias

    def descend(self, slopes: Array, rate: float) -> None:
        """One step against `slopes`, the loss's gradient in the outputs of the latest call."""
        (inputs, low, high), (_, second, last, *_) = self._held, self.layers
        at_high = np.dot(slopes, last.T) * (1 - high * high)
        at_low = (at_high @ second.T) * (1 - low * low)
        ones = np.ones(len(inputs), np.float32)
        pairs = (inputs, at_low), (low, at_high), (high, slopes), (inputs, slopes)
        for gradient, (values, errors) in zip(
            self._gradients, (*pairs, (ones, at_low), (ones, at_high), (ones, slopes)), strict=True
        ):
            np.dot(values.T, errors, out=gradient)
        self._steps += 1
        self._mean += 0.1 * (self._gradient - self._mean)
        self._square += 0.01 * (self._gradient**2 - self._square)
        unbiased = rate * (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        self.weights -= unbiased * self._mean / (np.sqrt(self._square) + 1e-8)

    def scale_outputs(self, factor: float) -> None:
        for layer in (self.layers[2], self.layers[3], self.layers[6]):
            layer *= factor

    def shrink_inputs(self, amount: float) -> None:
        """A proximal step of the group lasso, which takes an input that does not help out of the network."""
        first, line = self.layers[0], self.layers[3]
        sizes = np.sqrt((first * first).sum(1) + (line * line).sum(1))[:, None]
        kept = np.maximum(0, 1 - amount / (sizes + 1e-12))
        first *= kept
        line *= kept
