"""The rule language, which docs/rules.md describes. Learned rules, known costs and `.rule` files are written in it."""
