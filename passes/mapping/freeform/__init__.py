"""Gives a free-form nest its kernels, its inspector and its copies."""
