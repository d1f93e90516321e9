"""The columns of a sheet that a config may name: how a header is spelt, and the one that a model learns."""

import dataclasses
import re

from vivit_tackle.errors import InputError

LABEL, SCORE = ("label", "satt3_risk_binary"), "satt3_score"
CLASS = (*LABEL, SCORE)
RISK = LABEL[0]  # as a target: whichever of the class columns a sheet has


def header_of(cell: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", cell.casefold())).replace("file_name", "filename")


@dataclasses.dataclass(frozen=True)
class Target:
    """What a model learns. Class 1 is the flagged one, which code and file formats call risky whatever it is."""

    column: str = RISK
    is_score: bool = False  # from 0 to 3, of which 0 and 1 are flagged. Otherwise it has 0 and 1, and 1 is.

    @property
    def is_risk(self) -> bool:
        """Whether it is the head-first tackle."""
        return self.column in CLASS

    @property
    def other(self) -> str | None:
        """Its column, unless it is of risk."""
        return None if self.is_risk else self.column

    @property
    def names(self) -> tuple[str, str]:
        """Of class 0 and of class 1, as words to put before "clips"."""
        if self.is_risk:
            return "safe", "risky"
        if self.is_score:
            return f"high-{self.column}", f"low-{self.column}"
        return f"non-{self.column}", self.column

    @property
    def passed(self) -> str:
        return self.names[0]

    @property
    def flagged(self) -> str:
        return self.names[1]

    @property
    def meaning(self) -> str:
        """A sentence for whoever meets a target other than risk, and otherwise nothing."""
        if self.is_risk:
            return ""
        which = "a score of 0 or 1" if self.is_score else "a 1"
        return f"The target is {self.column}, in which {which} is flagged. Names such as prob_risky refer to that."


def check_is_of_risk(other_target: str | None, what: str) -> None:
    """The coach's page would show another target's flags as head-first tackles, and store them as such labels."""
    if other_target:
        raise InputError(f"{what} has the target {other_target}, and the page is only for risky and safe tackles.")
