"""Proofreading by a noisy channel: the language model says what was likely meant, and an error
model says how likely it was to be written so. docs/proofreading.md describes the method."""

from nextword.tasks.proofread.error_model import ErrorModel
from nextword.tasks.proofread.findings import Correction, Finding, apply_fixes
from nextword.tasks.proofread.proofreader import Proofreader

__all__ = ["Correction", "ErrorModel", "Finding", "Proofreader", "apply_fixes"]
