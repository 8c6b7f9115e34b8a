"""Proofs about the exact posterior predictive. docs/methods/predictive.md has the argument."""
