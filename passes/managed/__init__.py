"""Moves a program's heap, globals and stack arrays to managed memory."""
