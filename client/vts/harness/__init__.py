"""What every version's suite runs on: planning tests, running them and judging results."""
