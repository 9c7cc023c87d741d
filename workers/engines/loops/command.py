"""A command's run: one process, whose output is searched line by line."""

import math
import re
import select
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from ....sweeps.errors import InputError
from ....sweeps.models.command import STEP, CommandKeys, arguments_of
from ....sweeps.models.loop import metric_name
from .children import CAPTURED, Child
from .record import ENDED_EARLY, plain
from .running import RunEnd, Running

LONGEST_LINE = 100_000
# What `(\S+)` takes along from `loss 0.53, ...`, `{'loss': '0.53'}` or `93.1%`.
_PUNCTUATION = " ,;:|%()[]{}'\""


class CommandRun(Running):
    def __init__(
        self, keys: CommandKeys, metric: str, values: dict[str, Any], directory: Path, environment: dict[str, str]
    ) -> None:
        super().__init__(metric)
        patterns = {name: re.compile(pattern) for name, pattern in keys.parse.items()}
        self._step_pattern = patterns.pop(STEP, None)
        self._patterns = {metric_name(name): pattern for name, pattern in patterns.items()}
        self._unfinished_line, self._step = "", None if self._step_pattern is None else 0.0
        self._unread: dict[str, str] = {}
        arguments = arguments_of(keys.command or "", values)
        self.output.add(f"$ {shlex.join(arguments)}\n")
        Child.prepare()
        try:
            process = subprocess.Popen(arguments, cwd=directory, env=environment, start_new_session=True, **CAPTURED)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError("task.command", f"cannot start {arguments[0]} in {directory}: {cause}") from None
        self._child = Child(process)

    def listen(self, seconds: float) -> bool:
        child = self._child
        if child.has_closed_output:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(seconds)
        else:
            select.select([child.output], [], [], seconds)
        # Asked first, so that all that it printed before its end is read. What it left running may hold the pipe open.
        status, text = child.process.poll(), child.read()
        self.output.add(text)
        *lines, rest = re.split(r"[\r\n]", self._unfinished_line + text + "\n" * (status is not None))
        self._unfinished_line = rest[-LONGEST_LINE:]
        for line in filter(None, lines):
            self._search(plain(line[-LONGEST_LINE:]))
        if status is not None:
            self.ending = RunEnd.of_status("The command", status) if status else self._good_ending()
        elif self.points.is_hopeless:
            self.output.add(f"\n{ENDED_EARLY}")
            self.ending = RunEnd()
        return bool(text)

    def why_no_score(self) -> str:
        pattern = f"task.parse.{self.metric} ({self._patterns[self.metric].pattern})"
        if self.metric in self._unread:
            return f"{pattern} matched {self._unread[self.metric]!r:.60}, which is not a number."
        return f"{pattern} matched no line of the command's output."

    def close(self) -> None:
        self._child.end()

    def _good_ending(self) -> RunEnd:
        for name in self._patterns.keys() - {self.metric}:
            if name in self._unread or not self.points.counts[name]:
                self.notes.append(f"the pattern for {name} found no final number in the output of some runs")
        if self.metric in self._unread and self.points.counts[self.metric]:  # An earlier value is no result.
            return RunEnd(f"At the end, {self.why_no_score()}", may_retry=False)
        return RunEnd()

    def _search(self, line: str) -> None:
        if self._step_pattern and (found := self._step_pattern.search(line)):
            step = _number(found[1] or "")
            self._step = step if step is not None and math.isfinite(step) else self._step
        for name, pattern in self._patterns.items():
            for text in pattern.findall(line):
                if (value := _number(text)) is None:
                    self._unread[name] = text
                else:
                    self._unread.pop(name, None)
                    self.points.add(name, value, self._step)


def _number(text: str) -> float | None:
    try:
        return float(text.strip(_PUNCTUATION).removeprefix("tensor(").rstrip(f".{_PUNCTUATION}"))
    except ValueError:
        return None
