"""What a test records besides its verdict."""

from .case_record import CaseRecord
from .fixture import CtResult, OutOfLimitsError

__all__ = ["CaseRecord", "CtResult", "OutOfLimitsError"]
