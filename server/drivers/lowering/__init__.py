"""Lowers HAL models to the file formats that other runtimes read. It runs none of them."""
