"""Kernel shapes. Each is a function from a task to the host's nodes that launch it, or to None.

A shape is chosen from domains, accesses and dependences alone, and keeps the statements' bodies.
"""
