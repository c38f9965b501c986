"""Numba's compiler, rearranged so that each function is made into machine code about once.

Numba gives every function a wrapper for Python, optimises it together with all that it calls, and
emits it, so that a chain of calls pays for its last link many times. Here a function is only
lowered to LLVM's code, its *part*, and the rest is done when Python calls it.
"""

import gc
import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from llvmlite.binding import add_symbol
from numba import typeof
from numba.core.cgutils import get_or_insert_function, if_unlikely
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags, compile_extra
from numba.core.environment import Environment
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic


class Kernel(CPUDispatcher):
    """What `numba.njit(cache=True, **options)` gives. It releases the GIL.

    Other kernels build its part into their own code, unless it is `separate`. They then call the
    machine code that Python does, which suits a large function with several callers.
    """

    def __init__(self, function: Callable[..., Any], separate: bool, **options: Any) -> None:
        super().__init__(function, None, {"nopython": True, **options}, partial(_Whole, self))
        self.separate, self.part = separate, cache(self._lower)
        self.enable_caching()

    def __reduce__(self) -> str:
        return self.py_func.__name__

    def _lower(self, kinds: tuple[Any, ...]) -> Any:
        flags, context = Flags(), self.targetctx
        self.targetdescr.options.parse_as_flags(flags, self.targetoptions)
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        library = _Part(context.codegen(), self.py_func.__qualname__)
        part = compile_extra(self.typingctx, context, self.py_func, kinds, None, flags, {}, library)
        return part._replace(type_annotation=None, metadata={})  # which are large

    @cached_property
    def _numba_type_(self) -> Any:
        """What compiled code that names this kernel takes it for."""
        own = inspect.signature(self.py_func)

        def call(typing: Any, *positional: Any, **named: Any) -> Any:
            kinds = {
                name: typeof(each.default)
                for name, each in own.parameters.items()
                if each.default is not each.empty
            }
            kinds |= own.bind(*positional, **named).arguments
            ordered = tuple(kinds[name] for name in own.parameters)
            if self.separate:
                link = _Link(self, ordered)
                return link().signature, link.generate
            return self.part(ordered).signature, partial(_build_in, self.part(ordered))

        first = inspect.Parameter("typing", inspect.Parameter.POSITIONAL_ONLY)
        vars(call)["__signature__"] = own.replace(parameters=[first, *own.parameters.values()])
        caller = intrinsic(call)
        self.typingctx.refresh()
        return self.typingctx.resolve_value_type(caller)


class _Part(JITCodeLibrary):
    """Code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _build_in(part: Any, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    context.add_linking_libs([part.library])
    return context.call_internal(builder, part.fndesc, signature, values)


class _Link(NamedTuple):
    """A separate kernel's machine code for these types, under a name that holds in any process."""

    kernel: Kernel
    kinds: tuple[Any, ...]

    @property
    def symbol(self) -> str:
        digest = hashlib.sha256(str(self.kinds).encode()).hexdigest()
        return f"{self.kernel.py_func.__qualname__}_{digest}"

    def __call__(self) -> Any:
        """Compile or load the code. Numba does this again before it loads a caller from disk."""
        self.kernel.compile(self.kinds)
        whole = self.kernel.overloads[self.kinds]
        add_symbol(self.symbol, whole.library.get_pointer_to_function(whole.fndesc.mangled_name))
        return whole

    def generate(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.active_code_library._reload_init.add(self)
        convention, kinds = context.call_conv, (signature.return_type, signature.args)
        callee = get_or_insert_function(
            builder.module, convention.get_function_type(*kinds), self.symbol
        )
        status, result = convention.call_function(builder, callee, *kinds, values)
        with if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result


@contextmanager
def _without_collection() -> Iterator[None]:
    """The compiler makes so many objects that Python would search its whole heap many times."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


class _Whole(Compiler):
    """Adds the wrapper for Python to a kernel's part, and makes the machine code."""

    def __init__(self, kernel: Kernel, *state: Any) -> None:
        super().__init__(*state)
        self.kernel = kernel

    @_without_collection()
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        part = self.kernel.part(tuple(self.state.args))
        context, description = part.target_context, copy(part.fndesc)
        description.env_name += "_whole"  # callers on disk hold the part's, with no wrapper's data
        environment = Environment.from_fndesc(description)
        library = context.codegen().create_library(description.qualname)
        library.enable_object_caching()
        context.create_cpython_wrapper(library, description, environment, None, release_gil=True)
        part.library._ensure_finalized()
        library._final_module.link_in(part.library._final_module, preserve=True)
        entry = context.get_executable(library, description, environment)
        return part._replace(
            library=library,
            entry_point=entry,
            fndesc=description,
            environment=environment,
            reload_init=list(part.library._reload_init),
        )


class Callback(Compiler):
    """The `pipeline_class` of a cached `numba.cfunc` that calls kernels."""

    @_without_collection()
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        result = super().compile_extra(function)
        result.library._ensure_finalized()
        return result._replace(reload_init=list(result.library._reload_init))
