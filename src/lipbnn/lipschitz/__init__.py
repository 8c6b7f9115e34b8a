"""Lipschitz constants and certificates, from below and from above."""
