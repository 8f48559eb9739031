"""Drop-in compilers. The real compiler plans every job; we step into those that have loops."""
