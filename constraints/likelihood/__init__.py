"""The published methods, which learn a constraint as a network.

`network.py` judges steps, and `model.py` adds training. Each method adds its loss in a file of its own. `estimator.py`
runs one round of inference with any of them.
"""
