"""Other libraries' games. Each module imports its library only when it makes a game."""
