"""Loads, the generators that send them, and RFC 2544's search. See docs/traffic.md."""
