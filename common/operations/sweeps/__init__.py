"""The sweep properties that the definitions declare. docs/sweep.md says what each value means."""
