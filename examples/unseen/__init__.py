"""Model-written test tasks, made without sight of the inference code.

`rules/NAME.rule` has the true rule of each task that has one. Those are the answers, so inference must not read them.
"""
