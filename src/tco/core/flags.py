"""The flags of code objects, as in `inspect`, which is slow to import."""

CO_OPTIMIZED, CO_VARARGS, CO_VARKEYWORDS = 0x01, 0x04, 0x08
CO_GENERATOR, CO_COROUTINE, CO_ITERABLE_COROUTINE, CO_ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200
CO_NESTED, CO_METHOD = 0x10, 0x8000000

KIND = CO_GENERATOR | CO_COROUTINE | CO_ITERABLE_COROUTINE | CO_ASYNC_GENERATOR
"""The flags that tell plain functions, generators and coroutines apart."""
