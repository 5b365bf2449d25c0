"""Testbeds, pytest fixtures and experiments for XDP programs and network servers."""
