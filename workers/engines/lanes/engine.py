"""The engine for networks on a GPU. It keeps as many lanes open as fill the device and fit its memory."""

import gc
import warnings
from collections.abc import Hashable
from contextlib import suppress
from functools import partial

import torch

from ....optimizers import Rule
from ....optimizers.update import UnfusedUpdateWarning
from ....sweeps.errors import first_line
from ....sweeps.models import definition_of
from ....sweeps.problem import Precision, Problem
from ....sweeps.protocol import PackedRun
from ....sweeps.spec.recipe import LrSchedule
from ...task import Task
from ..eager import EagerEngine, autocast_for
from ..interface import DeviceSpoiled, Optimizer, Trainer
from ..networks.stacks import Single
from ..rows.resident import TensorRows, TokenRows
from . import device as gpu
from .capture import MOST_LANES, GraphCapture, NotCapturable, TraceCapture
from .check import MOST_STEPS, Finding, check_replay
from .compiling import compile_in_place, is_compilers_fault
from .lane import Lane

# A long step fills the device nearly alone, so lanes are opened until one step of each adds up to this.
SECONDS_OF_A_ROUND = 0.012
SECONDS_OF_A_CHUNK = 0.01
SHARE_OF_FREE_MEMORY = 0.6
# A closed lane's memory serves no other until the cache is emptied, which makes the host wait for the device.
MOST_BYTES_OF_CLOSED_LANES = 4 << 30
_CHECK_LR = 1e-4


class LaneEngine(EagerEngine):
    def __init__(self, task: Task, problem: Problem, device: str, threads: int) -> None:
        self._on_gpu = device == "cuda"
        if self._on_gpu:
            gpu.configure(is_deterministic=False)
        super().__init__(task, problem, device, threads)
        if self._on_gpu and problem.gpu_precision and self._can_run_in(problem.gpu_precision):
            problem = self._problem = problem.model_copy(update={"precision": problem.gpu_precision})
            self._autocast = autocast_for(problem.precision, self.workload.device)
        train = self.workload.splits["train"]
        # Batches from the host may take any number of shapes, and each would be compiled.
        self._compiles = problem.compiles and self._on_gpu and isinstance(train, TensorRows)
        self._findings: dict[Hashable, Finding] = {}
        self._is_deterministic = True
        self._lane_bytes = self._bytes_since_emptied = 0
        if self._on_gpu:
            torch.cuda.synchronize()  # The lanes' streams will read what was loaded on this one.
            self._tell(f"On the GPU, products run in {problem.precision}" + ", through torch.compile" * self._compiles)

    def start(self, problem: Problem, optimizer: Optimizer, runs: list[PackedRun], seed: int) -> Trainer:
        problem = problem.model_copy(update={"precision": self._problem.precision, "compiles": self._compiles})
        if self._on_gpu:
            gpu.configure(self._is_deterministic)
            self._make_room()
        kind = (None if isinstance(optimizer, Rule) else optimizer, len(runs) > 1)
        if self.may_capture and kind not in self._findings:
            self._findings[kind] = self._check(problem, optimizer, runs)
        finding = self._findings.get(kind, Finding("not tried"))
        lane = self._lane(problem, optimizer, runs, seed, replays=self.may_capture and not finding.fault)
        if not finding.fault:
            lane.first_chunk = lane.longest_chunk = max(
                1, min(lane.longest_chunk, int(SECONDS_OF_A_CHUNK / finding.step_seconds))
            )
        return lane

    def recovers_from(self, error: BaseException) -> bool:
        if self._on_gpu:
            try:
                torch.cuda.synchronize()
            except RuntimeError as sticky:
                raise DeviceSpoiled(first_line(sticky)) from error
        cause = first_line(error)[:200]
        if isinstance(error, NotCapturable):
            self.may_capture, self.most_at_once = False, 1
            self._tell(f"Steps are not replayed as graphs, which is slower: {cause}")
        elif self._compiles and is_compilers_fault(error):
            self._compiles = False
            self._tell(f"torch.compile failed, so the model runs as it is: {cause}")
        elif self._is_deterministic and "does not have a deterministic implementation" in str(error):
            self._is_deterministic = False
            self._tell(f"Two runs of one seed may differ by rounding: {cause.partition(', but')[0]}")
        else:
            return False
        return True

    def lacks_memory(self, error: BaseException) -> bool:
        if is_lack := isinstance(error, torch.OutOfMemoryError):
            self._bytes_since_emptied = MOST_BYTES_OF_CLOSED_LANES
        return is_lack

    def _can_run_in(self, precision: Precision) -> bool:
        """Some encoders overflow in bfloat16, which must not fail a sweep that never asked for it."""
        if not torch.cuda.is_bf16_supported(including_emulation=False):
            return False
        if not definition_of(self._problem.task.model).checks_at_submission:
            return True
        with suppress(RuntimeError), torch.no_grad(), autocast_for(precision, self.workload.device)():
            return bool(self.workload.learner().eval().batch_loss(self.workload.few_rows())[0].isfinite())
        return False

    def _lane(self, problem: Problem, optimizer: Optimizer, runs: list[PackedRun], seed: int, replays: bool) -> Lane:
        capture = GraphCapture() if self._on_gpu else TraceCapture()
        lane = Lane(capture, replays, self.workload, self.scorer, self._autocast, problem, optimizer, runs, seed)
        if self._compiles and type(lane.model) is Single:
            compile_in_place(lane.model, isinstance(self.workload.splits["train"], TokenRows))
        return lane

    def _check(self, problem: Problem, optimizer: Optimizer, runs: list[PackedRun]) -> Finding:
        """With a step size that is safe and yet moves, under a schedule that would show if it were baked in."""
        trial = problem.model_copy(update={"steps": 2 * MOST_STEPS, "lr_schedule": LrSchedule(kind="linear")})
        new_lane = partial(self._lane, trial, optimizer, [run._replace(lr=_CHECK_LR) for run in runs], 0)
        before = torch.cuda.memory_reserved() if self._on_gpu else 0
        with warnings.catch_warnings(record=True, action="always") as caught:
            finding = check_replay(new_lane)
        for each in caught:
            if each.category is UnfusedUpdateWarning:
                self._tell(str(each.message).removesuffix("."))
        if finding.fault:
            self._tell(f"Steps are not replayed as graphs, which is slower: {finding.fault}")
            return finding
        self.most_at_once = max(2, min(MOST_LANES, round(SECONDS_OF_A_ROUND / finding.step_seconds)))
        if self._on_gpu:
            self._lane_bytes = max(self._lane_bytes, torch.cuda.memory_reserved() - before, 64 << 20)
            fitting = int(SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info()[0] / self._lane_bytes)
            self.most_at_once = min(self.most_at_once, 1 + fitting)
        return finding

    def _make_room(self) -> None:
        self._bytes_since_emptied += self._lane_bytes
        if self._bytes_since_emptied >= MOST_BYTES_OF_CLOSED_LANES:
            gc.collect()
            torch.cuda.empty_cache()
            self._bytes_since_emptied = 0

    def _tell(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
