"""How often the families of zeros, categories and skew need joint NUTS, on four smooths.

python -m tests.studies.family_routes [rows] [data sets]
"""

import logging
import sys
from unittest import mock

import gampymc as gm
from tests.families.simulated import FOUR_SMOOTHS, RESPONSES, four_smooths
from tests.studies.soak import JointNutsSkipped


def needs_joint_nuts(family, rows, seed):
    try:
        with mock.patch("gampymc.inference.ladder.joint_nuts", side_effect=JointNutsSkipped):
            gm.GAM(FOUR_SMOOTHS, family).fit(four_smooths(family, rows, seed), progressbar=False)
    except JointNutsSkipped:
        return True
    return False


if __name__ == "__main__":
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    rows, count = map(int, sys.argv[1:] or (1000, 10))
    for family in RESPONSES:
        needed = sum(needs_joint_nuts(family, rows, seed) for seed in range(count))
        print(f"| {family} | {needed} of {count} |", flush=True)
