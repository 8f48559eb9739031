"""The commands. Installed as `opt_py`, so its modules import each other relatively."""
