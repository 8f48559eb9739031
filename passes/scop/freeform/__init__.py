"""Builds the model of a free-form nest, for loops that have no polyhedral one."""
