"""How a kernel's statements are spelt for Numba, and in CUDA C. All arrays are flat, so indexing is alike in both."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

type Lines = list[str]

VECTORISED = ("exp", "expm1", "log", "log1p", "tanh", "sin", "cos")


def indented(lines: Lines) -> Lines:
    return ["    " + line for line in lines]


class Syntax(Protocol):
    def let(self, name: str, dtype: str, value: str) -> str: ...
    def store(self, target: str, value: str) -> str: ...
    def buffer(self, name: str, dtype: str, size: int) -> str: ...
    def loop(self, index: str, stop: int | str, body: Lines) -> Lines: ...
    def select(self, test: str, yes: str, no: str) -> str: ...
    def cast(self, dtype: str, value: str) -> str: ...
    def function(self, name: str, dtype: str, args: Sequence[str]) -> str: ...


class Numba:
    def let(self, name: str, dtype: str, value: str) -> str:
        return f"{name} = {value}"

    def store(self, target: str, value: str) -> str:
        return f"{target} = {value}"

    def buffer(self, name: str, dtype: str, size: int) -> str:
        return f"{name} = aligned({size}, np.{dtype})"

    def loop(self, index: str, stop: int | str, body: Lines) -> Lines:
        # A known length has the compiler unroll an outer loop: no quicker, and minutes to compile.
        # It must still know a bound, or it checks each index for overflow and cannot vectorise.
        stop = f"min({stop}, {stop} + zero)" if isinstance(stop, int) and stop > 1 and index != "j" else stop
        return [f"for {index} in range({stop}):", *indented(body)] if body else []

    def select(self, test: str, yes: str, no: str) -> str:
        return f"select({test}, {yes}, {no})"

    def cast(self, dtype: str, value: str) -> str:
        return f"np.{dtype}({value})"

    def function(self, name: str, dtype: str, args: Sequence[str]) -> str:
        if name in VECTORISED:
            return self.cast(dtype, f"{name}(np.float64({args[0]}))")
        return f"np.{name}({', '.join(args)})"


class Cuda:
    TYPES: ClassVar = {"float64": "double", "float32": "float", "bool": "bool", "int64": "long long"}
    NAMES: ClassVar = {"absolute": "fabs", "power": "pow", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}

    def let(self, name: str, dtype: str, value: str) -> str:
        return f"const {self.TYPES[dtype]} {name} = {value};"

    def store(self, target: str, value: str) -> str:
        return f"{target} = {value};"

    def buffer(self, name: str, dtype: str, size: int) -> str:
        return f"{self.TYPES[dtype]} {name}[{size}];"

    def loop(self, index: str, stop: int | str, body: Lines) -> Lines:
        return [f"for (int {index} = 0; {index} < {stop}; {index}++) {{", *indented(body), "}"] if body else []

    def select(self, test: str, yes: str, no: str) -> str:
        return f"({test} ? {yes} : {no})"

    def cast(self, dtype: str, value: str) -> str:
        return f"(({self.TYPES[dtype]})({value}))"

    def function(self, name: str, dtype: str, args: Sequence[str]) -> str:
        return f"{self.NAMES.get(name, name)}{'f' * (dtype == 'float32')}({', '.join(args)})"
