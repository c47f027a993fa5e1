"""Running as a service: logs, metrics, kept state, tuning and housekeeping."""
