"""The native core. It records nodes, schedules them into groups and runs programs; it knows nothing of networks."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from numpy.typing import NDArray

BFLOAT16_ISA: str  # the instruction set for products in bfloat16, or "none"
INT8_ISA: str
ISA: str  # the instruction set in use
LARGEST_ID: int
MAX_NESTING: int
MAX_RANK: int
MAX_THREADS: int

class Handle:
    """Tensor, before Python adds its methods. It holds a value, or a stand-in whose attributes answer for one."""

    @property
    def _shape(self) -> tuple[int, ...]: ...
    @property
    def _kind(self) -> int: ...
    @property
    def _role(self) -> int: ...
    @property
    def _lengths(self) -> int:
        """A bit for each axis whose size is no part of a signature."""
    @property
    def _bounds(self) -> tuple[int, int]: ...
    @property
    def _requires_grad(self) -> bool: ...
    @property
    def _ready(self) -> bool: ...
    @property
    def _stand_in(self) -> Any: ...

class Program:
    def __init__(self, encoded: object) -> None: ...

class Recorder:
    """Records a call as one node. It asks `definition.compile` about new signatures, and leaves a call that is
    not native to `definition.interpret`."""

    def __init__(self, definition: object, is_method: bool, keeps_lists: bool, /) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

class Guards:
    """Checks on Python's objects. Each place is a read, its parent's number, a key, a check and what is expected."""

    def __init__(self, places: list[tuple[int, int, Any, int, Any]], /) -> None: ...
    def first_failure(self, roots: tuple[Any, ...], /) -> int | None: ...

def read_place(how: int, parent: Any, key: Any, empty: Any) -> Any: ...
def same(a: Any, b: Any) -> bool:
    """Equal and of one type, through lists, tuples, dicts and arrays."""

def watch(function: Callable[[], Any], on_call: Callable[[Any, dict[str, Any]], bool], /) -> Any:
    """`function()`. `on_call` gets each code that runs, with its globals, and says whether to watch what it calls."""

def is_watching() -> bool: ...
def without_hooks(function: Callable[[], Any], /) -> Any: ...
def is_list_of_numbers(argument: Any, /) -> bool: ...
def configure(modes: ContextVar[Any], coerce: Callable[[Any], Any], /) -> None: ...
def supported_isas() -> list[str]: ...
def supported_bfloat16_isas() -> list[str]: ...
def supported_int8_isas() -> list[str]: ...
def leaf(
    cls: type[Handle] | None, array: NDArray[Any], kind: int, role: int, lengths: int, requires_grad: bool
) -> Any: ...
def frozen(cls: type[Handle], rows: int, columns: int, format: int, /) -> Any: ...
def standardise_frozen(tensor: Handle, centres: NDArray[Any], spreads: NDArray[Any], /) -> None: ...
def fill_frozen(tensor: Handle, bytes: NDArray[Any], format: int, transposed: bool, /) -> None:
    """Give frozen weights their next rows. All but the last come in multiples of 64."""

def wrap(stand_in: object, /) -> Any: ...
def join(parts: tuple[Any, ...], new_axis: bool, /) -> Any:
    """The parts end to end, as one node however many they are; None where an op must do it, or say why not."""

def append(parts: tuple[Any, ...], /) -> Any:
    """Likewise, but written on after the first part, if that has room and nothing else has taken it."""

def evaluate() -> None:
    """Compute this thread's pending tensors."""

def read(tensor: Handle, out: NDArray[Any]) -> None: ...
def item(tensor: Handle, /) -> float: ...
def measure_bounds(tensor: Handle, /) -> None:
    """Compute an integer tensor, and make its bounds exact."""

def backward(tensor: Handle, seed: NDArray[Any], /) -> None: ...
def read_gradients(
    root: Handle, seed: NDArray[Any], tensors: list[Handle], arrays: list[NDArray[Any]]
) -> list[bool]: ...
def observe_backward(tensor: Handle, seed: NDArray[Any], shown: int, /) -> list[tuple[int, int, float, list[float]]]:
    """`backward`, giving for each computed value its node and output, and its gradient's norm and first elements."""

def origin(tensor: Handle, /) -> tuple[int, int, str, list[Any]]:
    """Its node's serial number, which of the outputs it is, the op (empty for a leaf), and the inputs that it keeps."""

def group(tensor: Handle, /) -> int:
    """Compute it, and give a number that the nodes of one group share, and that later groups exceed."""

def gradient_form(tensor: Handle, /) -> int:
    """0 if it has no gradient, 1 if that is row-sparse, and 2 if it is whole."""

def read_gradient(tensor: Handle, out: NDArray[Any]) -> bool: ...
def gradient_rows(tensor: Handle, /) -> list[int]:
    """Those of a row-sparse gradient."""

def gradient_memory(tensor: Handle, whole: bool, /) -> NDArray[Any]:
    """A flat view of a parameter's gradient. With `whole`, that stops being row-sparse, and may be written."""

def add_gradient_rows(tensor: Handle, rows: Sequence[int], values: NDArray[Any], /) -> None: ...
def clear_gradient(tensor: Handle, /) -> None: ...
def squared_gradient_norm(tensor: Handle, /) -> float: ...
def weights_memory(tensor: Handle, /) -> NDArray[Any]: ...
def flush_updates(tensor: Handle, /) -> None:
    """Let the rows of a table, and their moments, take the steps of its optimiser that they have missed."""

def assign(tensor: Handle, array: NDArray[Any], /) -> None: ...
def set_requires_grad(tensor: Handle, requires_grad: bool, /) -> None: ...
def update(updates: Sequence[tuple[Any, ...]]) -> None:
    """Apply and clear gradients. Each update is a parameter, its moments, the fields of the kernels' Update, and
    whether to skip the rows that have no gradient.
    """

def descend_coordinates(
    starts: NDArray[Any],
    columns: NDArray[Any],
    values: NDArray[Any],
    order: NDArray[Any],
    signs: NDArray[Any],
    softness: float,
    alphas: NDArray[Any],
    weights: NDArray[Any],
) -> None:
    """One update of dual coordinate descent for each of some sparse rows, in place."""

def learn_vectors(
    text: NDArray[Any],
    weights: NDArray[Any],
    keep: NDArray[Any],
    noise: NDArray[Any],
    window: int,
    negatives: int,
    cbow: bool,
    rate: float,
    seed: int,
) -> float:
    """One pass of word2vec over some text, in place and on all threads. Returns its loss."""

def set_threads(count: int, /) -> None: ...
def thread_count() -> int: ...
def memory_use() -> tuple[int, int]:
    """The bytes in use, and those that wait in the pool."""

def floats_recorded() -> int:
    """The sizes of all the outputs that have been recorded so far, summed."""

def spin(count: int, /) -> float:
    """Do about so many multiply-adds in registers, as fast as the instruction set in use can."""

def before_fork() -> None: ...
def after_fork_in_child() -> None: ...
