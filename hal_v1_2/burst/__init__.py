"""Bursts, on a gRPC stream and through shared memory on one host."""
