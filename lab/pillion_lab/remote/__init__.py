"""Hosts with a kernel of their own, a guest or a real machine, driven through an agent."""
