"""Limits that reports, comparisons and the monitor share, so that they never disagree about one model."""

# With fewer responders, or fewer non-responders, an AUC is mostly chance.
FEWEST_TO_JUDGE = 30
# A group of fewer customers than this is neither stored nor shown: its response would tell of the people in it.
FEWEST_IN_A_GROUP = 10
# A smaller difference of AUC makes no difference to a list.
NEGLIGIBLE_AUC = 0.005
# The customary level of the population stability index, over about ten groups, for a real shift.
SHIFTED_PSI = 0.25
# Response swings a little with the season, so a smaller error in the level is not worth a new version.
CALIBRATION_ERROR = 0.2
# In standard errors. It is high because the test is repeated for every product, channel and week.
CALIBRATION_Z = 3.5


def is_miscalibrated(ratio: float, z: float) -> bool:
    """`ratio` is real over predicted sales, and `z` their difference in standard errors."""
    return abs(ratio - 1) >= CALIBRATION_ERROR and abs(z) >= CALIBRATION_Z
