"""The published methods: a network, fitted by a likelihood loss."""
