"""Real machines, named by an inventory and reached over ssh."""
