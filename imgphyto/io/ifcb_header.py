"""The .hdr file of a raw IFCB bin, in any of its three generations."""

import math
import re
from dataclasses import dataclass

_TRANSITIONAL_TIME = re.compile(r"(run|inhibit) time\s*=\s*(\S+)", re.IGNORECASE)
# Recent software gives minutes a syringe. Older software uses a unit with far larger numbers.
_USUAL_MINUTES, _MOST_MINUTES = 20, 1000


@dataclass(frozen=True)
class Header:
    """Values by their key in lower case. The oldest headers hold none that a sample needs."""

    values: dict[str, str]

    @classmethod
    def parse(cls, content: bytes) -> "Header":
        text = content.decode("latin-1")
        pairs = (line.partition(":") for line in text.splitlines())
        values = {key.strip().lower(): value.strip() for key, colon, value in pairs if colon}
        times = {f"{kind.lower()}time": value for kind, value in _TRANSITIONAL_TIME.findall(text)}
        return cls(times | values)

    def text(self, key: str) -> str:
        return self.values.get(key.lower(), "")

    def number(self, key: str) -> float:
        """NaN where the key is missing or holds no finite number."""
        try:
            value = float(self.text(key))
        except ValueError:
            return math.nan
        return value if math.isfinite(value) else math.nan

    def is_set(self, key: str) -> bool:
        return self.text(key).lower() == "true" or self.number(key) == 1

    @property
    def run_type(self) -> str:
        return (self.text("runType") or self.text("sampleType")).lower()

    @property
    def is_bead_run(self) -> bool:
        return self.is_set("runBeads") or "bead" in self.run_type + self.text("sampleType").lower()

    @property
    def speed_factor(self) -> float:
        factor = self.number("RunFastFactor")
        return factor if self.is_set("runSampleFast") and factor > 0 else 1.0

    @property
    def has_unusual_speed(self) -> bool:
        minutes = self.number("syringeSamplingSpeed")
        return minutes < _MOST_MINUTES and minutes != _USUAL_MINUTES

    @property
    def syringe_ml(self) -> float:
        """How much the syringe drew. It is 5 mL unless the header says otherwise."""
        keys = ["SyringeSampleVolume"]
        keys += ["altSyringeSampleVolume"] if self.run_type.startswith("alt") else []
        keys += ["BeadsSampleVolume"] if self.is_bead_run else []
        return max((ml for ml in map(self.number, keys) if ml > 0), default=5.0)
