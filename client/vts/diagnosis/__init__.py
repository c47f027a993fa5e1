"""From a run's failed tests to their causes. See docs/diagnosis.md."""

from nnhal.client.vts.diagnosis.causes import Replay, causes_of, findings_of, rough_causes
from nnhal.client.vts.diagnosis.saving import DEFAULT_FAILURES_FOLDER
from nnhal.client.vts.diagnosis.trials import DEFAULT_SECONDS, Trials, trials_on

__all__ = [
    "DEFAULT_FAILURES_FOLDER",
    "DEFAULT_SECONDS",
    "Replay",
    "Trials",
    "causes_of",
    "findings_of",
    "rough_causes",
    "trials_on",
]
