"""What scores are called."""

import re

ALL_FLUID = "all fluid"


def score_name(metric: str, class_name: str) -> str:
    """A name that MLflow and a column header both take, such as `dice_irf`."""
    signed = re.sub(r"-$", " minus", class_name.replace("+", " plus "))
    return re.sub(r"\W+", "_", f"{metric}_{signed}".lower()).strip("_")
