"""What a test records besides its verdict."""

from .case_record import CaseRecord
from .fixture import CtResult, OutOfLimitsError
from .questions import NoAnswerError

__all__ = ["CaseRecord", "CtResult", "NoAnswerError", "OutOfLimitsError"]
