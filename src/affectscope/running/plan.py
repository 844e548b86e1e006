"""A study that is ready to run, and what it will cost."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from affectscope.errors import InputError
from affectscope.running.progress import duration
from affectscope.running.settings import Execution

LONG_SECONDS = 86_400


@dataclass(frozen=True)
class Plan:
    facts: list[str]
    """The inputs and the work, a sentence each."""
    seconds: float
    """The estimated time on this machine, from the start."""
    memory_gb: float

    def __str__(self) -> str:
        cost = f"{duration(self.seconds)} and {self.memory_gb:.1f} GB of memory"
        lines = [*self.facts, f"From the start, this takes about {cost} on this machine."]
        if self.seconds > LONG_SECONDS:
            lines.append(
                "WARNING: that is more than a day. Use a GPU or execution.executor=slurm, or try "
                "it first with --set size=smoke. Stopping is safe: a run resumes where it was."
            )
        return "\n".join(lines)


@dataclass(frozen=True)
class Prepared:
    """A study whose inputs have been read and found sound."""

    execution: Execution
    estimate: Callable[[], Plan]
    run: Callable[[Path, bool], None]
    """Takes the run folder, and whether to show progress."""

    def plan(self) -> Plan:
        """Refuses a study that cannot keep to a memory budget which the user has set."""
        plan, budget = self.estimate(), self.execution.memory_gb
        if "memory_gb" in self.execution.model_fields_set and plan.memory_gb > budget:
            raise InputError(
                f"This study needs about {plan.memory_gb:.1f} GB, and execution.memory_gb allows "
                f"{budget:g}. Raise it, or choose a smaller model."
            )
        return plan
