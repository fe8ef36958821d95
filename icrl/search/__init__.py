"""The rule search: counterexample-guided synthesis, in which adversaries try to falsify a rule in the simulator.

docs/methods/rule-search.md explains the method, and `planning.py` has its loop. These words are used throughout:

attack  one experiment: an adversary is trained to earn as much as it can under some terms, and is then played
clone   a policy that imitates the expert. It plays the same seeds as each adversary, as a paired baseline.
gain    how much more an episode earns than the expert would have from the same start
lead    how much more the expert earns than a random agent. Gains are measured against it.
price   the gain for a unit of a term's violation
"""
