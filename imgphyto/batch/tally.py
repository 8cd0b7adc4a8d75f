"""The closing summary of a run."""

from dataclasses import dataclass

from imgphyto.batch.parts import EARLIER


@dataclass
class Tally:
    """What a run did, counted in parts. `reused` ones are among the `done`.

    `kept` parts stay though their input is gone. Those `set_aside` are no longer results.
    """

    done: int = 0
    reused: int = 0
    unchanged: int = 0
    failed: int = 0
    kept: int = 0
    set_aside: int = 0

    def describe(self, what: str) -> str:
        reused = f" ({self.reused:,} from stored features)" if self.reused else ""
        text = (
            f"{what}: {self.done:,} done{reused}, {self.unchanged:,} skipped as unchanged, "
            f"{self.failed:,} failed."
        )
        if self.kept:
            text += f" Kept {self.kept:,} that are not in this input."
        if self.set_aside:
            text += f" Moved {self.set_aside:,} that are not in this input to {EARLIER}/."
        return text
