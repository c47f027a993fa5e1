"""Running as a service: logs, metrics, kept state, tuning, housekeeping and the warden."""
