"""How calls get into the server: its address, access, admission and the watchdog."""
