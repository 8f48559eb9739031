"""The whole program at the link: what objects carry, and how some of them are compiled again."""
