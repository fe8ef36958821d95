"""A method from outside the package: it separates expert steps from nominal ones by a margin."""

import icrl


class Hinge(icrl.ConstraintModel):
    def loss(self, expert, nominal):
        return (1 - self.logits(expert)).relu().mean() + (1 + self.logits(nominal)).relu().mean()
