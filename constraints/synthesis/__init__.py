"""From episodes to the likeliest rules: one grammar proposes terms, and one fitted score ranks them.

docs/methods/synthesis.md explains the method, and `ranking.likeliest_rules` is the place to start. A term grows in
three forms: a `Sketch` has formulas but no bound, a `Draft` has its bound at the good episodes' edge, and a `Term` is
rounded and written in the rule language. These words are used throughout:

variable    an input, or a feature that the user defined
flag        a formula that takes at most four values
peak        the highest value of a formula in one episode. Formulas are turned so that high values are forbidden.
edge        the highest peak of a good episode, apart from outliers
spread      about a standard deviation of a formula in the good steps. Distances are measured in it.
tail scale  how far a fresh episode that passes the edge is expected to go: the mean excess of the highest peaks
excess      how far a step is past a term, which is its robustness with the sign turned
"""
