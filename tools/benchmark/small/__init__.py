"""What the guard costs a small loop that is called ten million times."""
