"""The performance gate. See docs/gate.md."""
