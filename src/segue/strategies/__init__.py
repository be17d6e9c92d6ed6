"""Ways to run a chunking policy, one per file."""

from segue.strategies.base import Strategy
from segue.strategies.bid import BID
from segue.strategies.blend import Blend
from segue.strategies.ensemble import Ensemble
from segue.strategies.parse import parse_strategy
from segue.strategies.replace import Replace
from segue.strategies.rtc import RTC
from segue.strategies.sync import Sync

__all__ = ["BID", "RTC", "Blend", "Ensemble", "Replace", "Strategy", "Sync", "parse_strategy"]
