# Programs of our own, written to mTCP's API.
