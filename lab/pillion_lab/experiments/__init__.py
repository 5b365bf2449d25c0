"""Measurements that compare servers in one run. `pillion_lab.cli` lists the experiments."""
