"""Pure functions and types, with no Django and no client names."""
