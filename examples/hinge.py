"""A method from outside the package: it separates expert steps from nominal ones by a margin."""

import icrl


class Hinge(icrl.ConstraintModel):
    def loss(self, expert, nominal):
        margin = self.settings.own.get("margin", 1.0)
        return (margin - self.logits(expert)).relu().mean() + (margin + self.logits(nominal)).relu().mean()
