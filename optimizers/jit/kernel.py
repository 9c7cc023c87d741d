"""Loops, arrays and arguments around traced values, and their compilation for this processor."""

import ctypes
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from .values import INT, INT32, Value, convert, element

_LONGEST_UNROLLED = 32
_compiler_lock = threading.Lock()


class Array:
    """Memory read and written as items of one type. It needs no particular alignment."""

    def __init__(self, builder: ir.IRBuilder, pointer: ir.Value, kind: ir.Type) -> None:
        self.builder, self.kind = builder, kind
        self.pointer = builder.bitcast(pointer, kind.as_pointer())

    def _address(self, index: Any) -> ir.Value:
        return self.builder.gep(self.pointer, [convert(self.builder, index, INT)])

    def __getitem__(self, index: Any) -> Value:
        loaded = self.builder.load(self._address(index), align=4)
        return Value(self.builder, self.builder.zext(loaded, INT) if self.kind == INT32 else loaded)

    def __setitem__(self, index: Any, number: Any) -> None:
        self.builder.store(convert(self.builder, number, self.kind), self._address(index), align=4)

    def prefetch(self, index: Any) -> None:
        """Start bringing an item into the cache."""
        address = self.builder.bitcast(self._address(index), INT.as_pointer())
        signature = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
        intrinsic = self.builder.module.declare_intrinsic("llvm.prefetch.p0", (), signature)
        to_read, into_every_level, as_data = INT32(0), INT32(3), INT32(1)
        self.builder.call(intrinsic, [address, to_read, into_every_level, as_data])

    def offset(self, index: Any, lanes: int | None = None) -> "Array":
        """The array from `index` on, seen as vectors if `lanes` is given."""
        kind = ir.VectorType(element(self.kind), lanes) if lanes else self.kind
        return Array(self.builder, self._address(index), kind)


class Program:
    """A compiled kernel. Arguments are integers, addresses or contiguous arrays. Calls release the GIL."""

    def __init__(self, engine: llvm.ExecutionEngine, arguments: list[str]) -> None:
        self._engine, self._arguments = engine, arguments
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("kernel"))
        self._packed = ctypes.c_int64 * len(arguments)

    def __call__(self, **arguments: Any) -> None:
        given = (arguments[name] for name in self._arguments)
        self._function(self._packed(*(each.ctypes.data if isinstance(each, np.ndarray) else each for each in given)))


class Kernel:
    """One function being written. Python code runs once, at compile time; `range` and `when` run in the kernel."""

    def __init__(self) -> None:
        self._module = ir.Module()
        function = ir.Function(self._module, ir.FunctionType(ir.VoidType(), [INT.as_pointer()]), "kernel")
        self._entry = ir.IRBuilder(function.append_basic_block())
        self._body = function.append_basic_block()
        self.builder = ir.IRBuilder(self._body)
        self._slots = Array(self._entry, function.args[0], INT)
        self._arguments: list[str] = []

    def integer(self, name: str) -> Value:
        """The argument called `name`."""
        if name not in self._arguments:
            self._arguments.append(name)
        return Value(self.builder, self._slots[self._arguments.index(name)].llvm)

    def array(self, name: str, kind: ir.Type) -> Array:
        """The array passed as the argument `name`."""
        return self.array_at(self.integer(name), kind)

    def array_at(self, address: Value, kind: ir.Type) -> Array:
        return Array(self.builder, self.builder.inttoptr(address.llvm, kind.as_pointer()), kind)

    def zeros(self, kind: ir.Type, count: int = 1) -> Array:
        """Local variables, which stay in registers when indexed by constants."""
        array = Array(self.builder, self._entry.alloca(ir.ArrayType(kind, count)), kind)
        for index in self.unrolled(count):
            array[index] = 0
        return array

    def range(self, start: Any, stop: Any, step: int = 1) -> Iterator[Value]:
        """Whatever the body of the `for` statement writes becomes the body of a loop."""
        builder, counter = self.builder, self.zeros(INT)
        test, body, after = (builder.append_basic_block() for _ in range(3))
        counter[0] = start
        builder.branch(test)
        builder.position_at_end(test)
        index = counter[0]
        builder.cbranch((index < stop).llvm, body, after)
        builder.position_at_end(body)
        yield index
        counter[0] = index + step
        builder.branch(test)
        builder.position_at_end(after)

    def unrolled(self, count: int) -> Iterable[Any]:
        return range(count) if count <= _LONGEST_UNROLLED else self.range(0, count)

    def when(self, condition: Value) -> AbstractContextManager[Any]:
        return self.builder.if_then(condition.llvm)

    def compile(self) -> Program:
        self._entry.branch(self._body)
        self.builder.ret_void()
        with _compiler_lock:
            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
            machine = llvm.Target.from_default_triple().create_target_machine(
                cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), jit=True
            )
            self._module.triple, self._module.data_layout = machine.triple, str(machine.target_data)
            module = llvm.parse_assembly(str(self._module))
            module.verify()
            # The code is vectorised and unrolled as written; asking LLVM for more only slows compilation.
            tuning = llvm.create_pipeline_tuning_options(speed_level=1)
            tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = False
            passes = llvm.create_pass_builder(machine, tuning)
            passes.getModulePassManager().run(module, passes)
            engine = llvm.create_mcjit_compiler(module, machine)
            engine.finalize_object()
            return Program(engine, self._arguments)
