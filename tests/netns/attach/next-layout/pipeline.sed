# Another version of the layouts.
s/LAYOUT_VERSION = [0-9]*/& + 1000/
