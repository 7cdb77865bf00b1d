"""Whatever users call has an example, which runs as a doctest."""

import inspect

import qreverb as qr

# These are only inherited from, and their methods have the examples.
BASES = {qr.Description, qr.Model, qr.ReadoutModel, qr.GaussianSystem}


def test_every_public_function_and_class_has_an_example():
    parts = [getattr(qr, name) for name in qr.__all__ if name != "errors"]
    public = [
        getattr(module, name)
        for module in filter(inspect.ismodule, parts)
        for name in getattr(module, "__all__", None) or vars(module)
        if hasattr(module, "__all__")
        or (name[0] != "_" and inspect.getmodule(getattr(module, name)) is module)
    ]
    callables = set(filter(callable, parts + public)) - BASES
    assert len(callables) > 100
    assert [each for each in callables if ">>>" not in each.__doc__] == []
